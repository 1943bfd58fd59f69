package tools

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

const monitoring = "../../deploy/monitoring"

// program finds prometheus or promtool on the PATH, or where .ci/run unpacks them.
func program(t *testing.T, name string) string {
	t.Helper()
	realcluster.Require(t)
	cache, _ := os.UserCacheDir()
	for _, candidate := range []string{name, filepath.Join(cache, "zkconsumer/prometheus/usr/bin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	missing := t.Skipf
	if realcluster.Mandatory() {
		missing = t.Fatalf
	}
	missing("%s is not installed, so the exporter and its alerts are not tested against it; Debian's package prometheus has it", name)
	return ""
}

func promtool(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program(t, "promtool"), args...)
	cmd.Dir, cmd.Stdin = monitoring, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"check config prometheus.yml", "test rules alerts_test.yml"} {
		if out, err := promtool(t, "", strings.Fields(line)...); err != nil {
			t.Errorf("promtool %s: %v\n%s", line, err, out)
		}
	}
}

// announced returns the address in the first line of a log that matches, and
// discards the rest of the log.
func announced(t *testing.T, log io.Reader, pattern string) string {
	t.Helper()
	var seen strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if m := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); m != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return m[1]
		}
		seen.WriteString(lines.Text() + "\n")
	}
	t.Fatalf("no address in:\n%s", &seen)
	return ""
}

func startExporter(t *testing.T, args ...string) (addr string) {
	t.Helper()
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer w.Close()
		cli.Run(t.Context(), append([]string{"exporter", "--metrics-addr", "127.0.0.1:0"}, args...), cli.Env{Stdout: w, Stderr: w})
	}()
	t.Cleanup(func() { <-done })
	return announced(t, r, `http://(\S+)`)
}

// startPrometheus scrapes one target every second, with the project's alerts.
func startPrometheus(t *testing.T, target string) (addr string) {
	t.Helper()
	dir := t.TempDir()
	config := strings.NewReplacer("15s", "1s", "kafka-network:9308", target).Replace(readFile(t, monitoring+"/prometheus.yml"))
	check(t, os.WriteFile(dir+"/prometheus.yml", []byte(config), 0o600))
	check(t, os.WriteFile(dir+"/alerts.yml", []byte(readFile(t, monitoring+"/alerts.yml")), 0o600))
	cmd := exec.CommandContext(t.Context(), program(t, "prometheus"),
		"--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address=127.0.0.1:0")
	log, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	return announced(t, log, `"Listening on".* address=(\S+)`)
}

func get(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

// awaitSeries waits until a query has a result.
func awaitSeries(t *testing.T, prometheus, query string) {
	t.Helper()
	eventually(t, func() error {
		body, err := get(t.Context(), "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query))
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		if err != nil || json.Unmarshal(body, &answer) != nil || len(answer.Data.Result) == 0 {
			return fmt.Errorf("%s: %s (%w)", query, body, err)
		}
		return nil
	})
}

func TestExporterUnderPrometheus(t *testing.T) {
	t.Parallel()
	program(t, "prometheus")
	c := kafka11.Get(t)
	want, topic, odd := startFleet(t, c).Want(), c.NewTopic(t, 1), "odd \"name\"\\\n\x1b/"+realcluster.Name(t)
	c.Fill(t, topic, 0, 9)
	ours(t, 0, "offsets", "reset", "--bootstrap-server", c.Bootstrap(), "--group", odd, "--topic", topic, "--to-offset", "2")
	exporter := startExporter(t, append([]string{"--zookeeper", c.Connect(), "--interval", "1s"}, thresholds...)...)
	prometheus := startPrometheus(t, exporter)

	for id, row := range want {
		awaitSeries(t, prometheus, fmt.Sprintf(`zkconsumer_group_verdict{consumergroup=%q,verdict=%q} == 1 and on (consumergroup) zkconsumer_group_info{kind=%q,store=%q}`,
			id, row.Verdict, row.Kind, row.Store))
	}
	for _, query := range []string{
		fmt.Sprintf(`kafka_consumergroup_lag{consumergroup=~"odd .name.*x1b/.*",topic=%q,partition="0"} == 7`, topic),
		fmt.Sprintf(`kafka_consumergroup_current_offset{topic=%q,partition="0"} == 2`, topic),
		fmt.Sprintf(`kafka_topic_partition_current_offset{topic=%q,partition="0"} == 9`, topic),
		`ALERTS{alertname="KafkaGroupLosingData"}`, `ALERTS{alertname="KafkaGroupStalled"}`, `ALERTS{alertname="KafkaGroupFallingBehind"}`,
		`zkconsumer_exporter_stale == 0`,
	} {
		awaitSeries(t, prometheus, query)
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(readFile(t, monitoring+"/dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		awaitSeries(t, prometheus, strings.NewReplacer("$instance", ".*", "$group", ".*").Replace(panel.Targets[0].Expr))
	}

	// promtool objects only to the names of two gauges, which are kafka_exporter's.
	page, err := get(t.Context(), "http://"+exporter+"/metrics")
	check(t, err)
	out, _ := promtool(t, string(page), "check", "metrics")
	for line := range strings.Lines(out) {
		if !strings.Contains(line, `should not have "_sum" suffix`) {
			t.Errorf("promtool check metrics: %s", line)
		}
	}
}
