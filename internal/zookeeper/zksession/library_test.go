package zksession

import (
	"os"
	"regexp"
	"testing"
)

func TestWorkaroundsNameTheLibraryInUse(t *testing.T) {
	version := func(file string) string {
		text, err := os.ReadFile(file)
		check(t, err)
		return string(regexp.MustCompile(`github.com/go-zookeeper/zk v\d+\.\d+\.\d+`).Find(text))
	}
	if used, named := version("../../../go.mod"), version("library.go"); used != named || used == "" {
		t.Fatalf("go.mod has %q, but library.go works around %q: check each of its points against the new version", used, named)
	}
}
