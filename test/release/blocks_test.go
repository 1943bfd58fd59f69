package release

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func pages(t *testing.T) []string {
	return append(must(fs.Glob(os.DirFS(root), "docs/*.md"))(t), "README.md")
}

// block is a fenced piece of code in a page.
type block struct {
	language, text string
	line           int
}

// blocks returns a page's code in the given languages, or in any if none is given.
func blocks(t *testing.T, page string, languages ...string) (found []block) {
	t.Helper()
	text := readFile(t, page)
	for _, at := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
		b := block{text[at[2]:at[3]], text[at[4]:at[5]], 1 + strings.Count(text[:at[4]], "\n")}
		if len(languages) == 0 || slices.Contains(languages, b.language) {
			found = append(found, b)
		}
	}
	return found
}

// blockWith returns the first code in a page that contains text.
func blockWith(t *testing.T, page, text string) string {
	t.Helper()
	for _, b := range blocks(t, page) {
		if strings.Contains(b.text, text) {
			return b.text
		}
	}
	t.Fatalf("no code block of %s has %q", page, text)
	return ""
}

// prelude declares what the docs leave to the reader.
const prelude = `package docs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rcrowley/go-metrics"

	"` + module + `/connector"
	"` + module + `/connector/runner"
	"` + module + `/fetchermgr"
	"` + module + `/prommetrics"
	"` + module + `/stream"
	"` + module + `/zkoffsets"
)

var (
	ctx  context.Context
	cfg  *connector.Config
	c    *connector.ZookeeperConsumerConnector
	opts runner.Options
	err  error

	check       func(error)
	store       func(ctx context.Context, key, value []byte) error
	storeAll    func(context.Context, []stream.Message) error
	readOffsets func(context.Context, []stream.TopicPartition) (stream.Offsets, error)
	signer      interface {
		GenerateAuthToken(ctx context.Context, region string) (string, int64, error)
	}
)
`

func TestGoInTheDocsCompiles(t *testing.T) {
	t.Parallel()
	code := prelude
	for _, page := range pages(t) {
		if page == testingGuide {
			continue // TestCodeInTheTestingGuidePasses runs it
		}
		for _, b := range blocks(t, page, "go") {
			code += fmt.Sprintf("func _() error {\n//line %s:%d\n%sreturn nil\n}\n", page, b.line, b.text)
		}
	}
	if code == prelude {
		t.Fatal("no Go was found in the docs")
	}
	files := token.NewFileSet()
	file := must(parser.ParseFile(files, "prelude.go", code, 0))(t)
	checker := types.Config{Importer: compiled(t), Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			t.Error(err)
		}
	}}
	_, _ = checker.Check("docs", files, []*ast.File{file}, nil) // Error has had every error
}
