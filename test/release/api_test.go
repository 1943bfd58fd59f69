package release

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

var record = flag.Bool("record", false, "add new names to the files in api/")

// compare fails for each recorded line that is gone, and for each new line
// unless -record is given. Nothing removes a line but an editor.
func compare(t *testing.T, name string, present []string) {
	t.Helper()
	recorded := strings.FieldsFunc(readFile(t, name), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(present, line) {
			t.Errorf("%s promises this, which is gone or changed: %s", name, line)
		}
	}
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, present))))
		writeFile(t, filepath.Join(root, name), strings.Join(all, "\n")+"\n")
		return
	}
	for _, line := range present {
		if !slices.Contains(recorded, line) {
			t.Errorf("this is new; if it is to be promised for good, run with -record: %s", line)
		}
	}
}

var public = []string{"connector", "connector/connectortest", "connector/runner", "fetchermgr", "prommetrics", "stream", "zkoffsets"}

// compiled imports the public packages, and all that they depend on.
func compiled(t *testing.T) types.Importer {
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	args = append(args, rig.BuildFlags()...)
	for _, dir := range public {
		args = append(args, "./"+dir)
	}
	exports := map[string]string{}
	for line := range strings.Lines(goTool(t, root, args...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

func TestGoAPI(t *testing.T) {
	t.Parallel()
	packages := compiled(t)
	var lines []string
	for _, dir := range public {
		scope := must(packages.Import(module + "/" + dir))(t).Scope()
		for _, name := range scope.Names() {
			if object := scope.Lookup(name); object.Exported() && !plumbing[dir+"."+name] {
				lines = append(lines, describe(object)...)
			}
		}
	}
	compare(t, "api/go.txt", lines)
}

// plumbing is exported only for the connector, and of no use without internal types.
var plumbing = map[string]bool{"fetchermgr.Manager": true, "fetchermgr.New": true}

// describe gives one line for each thing that a program can rely on.
func describe(object types.Object) []string {
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(object.Type()), object.Val())}
	case *types.TypeName:
		return describeType(name, object.Type())
	default:
		return []string{name + " " + spell(object.Type())}
	}
}

func describeType(name string, typ types.Type) []string {
	var lines []string
	if fields, ok := typ.Underlying().(*types.Struct); ok {
		lines = append(lines, name+" type struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("%s.%s field %s", name, field.Name(), spell(field.Type())))
			}
		}
	} else {
		lines = append(lines, name+" type "+spell(typ.Underlying()))
	}
	onValue := types.NewMethodSet(typ)
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if object := method.Obj(); object.Exported() {
			kind := "pointer method"
			if onValue.Lookup(object.Pkg(), object.Name()) != nil {
				kind = "method"
			}
			lines = append(lines, fmt.Sprintf("%s.%s %s %s", name, object.Name(), kind, spell(object.Type())))
		}
	}
	return lines
}

var parameterName = regexp.MustCompile(`([(]|, )[a-z#]\w* `)

// spell writes a type without the names of parameters, which are free to change.
func spell(typ types.Type) string {
	return parameterName.ReplaceAllString(types.TypeString(typ, (*types.Package).Name), "$1")
}

func TestPropertyAPI(t *testing.T) {
	t.Parallel()
	// A test in package config keeps this page in step with the code.
	var names []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z]+(?:\\.[a-z]+)+)` \\|").FindAllStringSubmatch(readFile(t, "docs/configuration.md"), -1) {
		names = append(names, row[1])
	}
	compare(t, "api/properties.txt", names)
}

func TestCommandAPI(t *testing.T) {
	t.Parallel()
	compare(t, "api/commands.txt", cli.Surface())
}

func TestLibraryLinksNoCommandOrTestCode(t *testing.T) {
	t.Parallel()
	unwanted := regexp.MustCompile(`(?m)^(testing|github\.com/.*(cobra|prometheus|fake|realcluster|test).*)$`)
	if found := unwanted.FindAllString(goTool(t, root, "list", "-deps", "./connector"), -1); len(found) > 0 {
		t.Errorf("package connector links %q", found)
	}
	if strings.Contains(readFile(t, "go.mod"), "replace") {
		t.Error("go.mod has a replace line, which go install refuses")
	}
}
