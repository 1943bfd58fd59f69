package release

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/test/rig"
)

const testingGuide = "docs/connectortest.md"

// billingApp is the "your code" of the testing guide.
const billingApp = `package billing

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"` + module + `/connector"
	"` + module + `/connector/connectortest"
)

func startBilling(cfg *connector.Config) (stop func()) {
	ctx := context.Background()
	c, err := connector.Create(ctx, cfg)
	if err != nil {
		panic(err)
	}
	streams, err := c.CreateMessageStreams(ctx, map[string]int{"orders": 1})
	if err != nil {
		panic(err)
	}
	go func() {
		for range streams["orders"][0].Messages(ctx) {
		}
	}()
	return func() { _ = c.Shutdown(ctx) }
}
`

func TestCodeInTheTestingGuidePasses(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a test binary")
	}
	t.Parallel()
	code := billingApp
	for _, b := range blocks(t, testingGuide, "go") {
		code += b.text
	}
	dir := userModule(t)
	writeFile(t, filepath.Join(dir, "billing_test.go"), code)
	writeFile(t, filepath.Join(dir, "consumer.properties"), "group.id=billing\nbootstrap.servers=127.0.0.1:1\nsecurity.protocol=SSL\n")
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-v", "-vet=off"}, rig.BuildFlags()...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil || strings.Count(string(out), "--- PASS") != strings.Count(code, "func Test") {
		t.Errorf("%v\n%s", err, out)
	}
}
