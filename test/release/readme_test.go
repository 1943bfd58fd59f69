package release

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// The README's commands run as they stand, with an in-process cluster in the
// place of the compose one, which make test-compose covers.
func TestReadmeCommands(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the README's commands need bash")
	}
	cluster, bin := connectortest.New(t), t.TempDir()
	demo, _, _ := strings.Cut(blockWith(t, "README.md", "demo"), "\n")
	script := demo + "\ngo install ./cmd/zkconsumer\n" + strings.ReplaceAll(blockWith(t, "README.md", "zkconsumer topics"), "127.0.0.1:2181", cluster.ZooKeeperAddr())
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Env = append(os.Environ(), "GOFLAGS="+strings.Join(append(rig.BuildFlags(), os.Getenv("GOFLAGS")), " "), "GOBIN="+bin, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	out := output(t, root, cmd)
	for _, want := range []string{`(?i)lost:? +0\b|\b0 lost`, `(?m)^10$`, `(?m)^billing +orders +3 +\d+ +\d+ +0 +none$`} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("the output lacks %s:\n%s", want, out)
		}
	}
}

const program = `package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"` + module + `/connector"
	"` + module + `/connector/runner"
	"` + module + `/stream"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
`

// userModule returns the directory of an empty module that requires this one.
func userModule(t *testing.T) string {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "go.mod"), strings.Replace(readFile(t, "go.mod"), module, "example.com/billing", 1))
	writeFile(t, filepath.Join(dir, "go.sum"), readFile(t, "go.sum"))
	goTool(t, dir, "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+must(filepath.Abs(root))(t))
	return dir
}

func TestReadmeProgramInAnotherModule(t *testing.T) {
	t.Parallel()
	cluster, dir := connectortest.New(t), userModule(t)
	cluster.CreateTopic("orders", 2)
	cluster.Produce("orders", 1, "hello")
	for name, text := range map[string]string{
		"main.go":             program + blockWith(t, "README.md", "LoadConfig") + "}\n",
		"consumer.properties": "group.id=billing\nauto.offset.reset=smallest\nzookeeper.connect=" + cluster.ZooKeeperAddr(),
	} {
		writeFile(t, filepath.Join(dir, name), text)
	}
	goTool(t, dir, append([]string{"build", "-o", "billing.exe"}, rig.BuildFlags()...)...)

	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "billing.exe"))
	cmd.Dir = dir
	stdout := must(cmd.StdoutPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "1 0 hello\n" {
		t.Errorf("it printed %q, %v", line, err)
	}
}

func TestLinksInTheDocs(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		page := filepath.Join(root, page)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllSubmatch(must(os.ReadFile(page))(t), -1) {
			target := page
			if len(link[1]) > 0 {
				target = filepath.Join(filepath.Dir(page), string(link[1]))
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor := string(link[2]); anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(readFile(t, "README.md"), "(docs/"+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}

func anchors(t *testing.T, page string) []string {
	var names []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(must(os.ReadFile(page))(t)), -1) {
		plain := regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(plain, " ", "-"))
	}
	return names
}
