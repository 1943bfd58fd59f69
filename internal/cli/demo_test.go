package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"testing"
)

func TestDemoServePrintsCommandsThatWork(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	status := make(chan int)
	go func() {
		code := Run(ctx, []string{"demo", "--serve"}, Env{Stdout: stdout, Stderr: t.Output()})
		_ = stdout.Close()
		status <- code
	}()
	var all strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C"); {
		_, command, ok := strings.Cut(lines.Text(), invocation(os.Args[0]))
		env := Env{Stdin: strings.NewReader("hello\n"), Stdout: &all, Stderr: t.Output()}
		if ok && Run(ctx, strings.Fields(command), env) != 0 {
			t.Errorf("%s failed", command)
		}
	}
	stop()
	if code := <-status; code != 0 {
		t.Errorf("exit status %d", code)
	}
	for _, want := range []string{"demo\n", "message ", "try\n"} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("the commands did not print %q:\n%s", want, &all)
		}
	}
}
