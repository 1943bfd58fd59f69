package demo

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func TestRun(t *testing.T) {
	cluster, err := startLocal()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.close)
	for name, tc := range map[string]struct {
		opts Options
		want string
	}{
		"plain":         {Options{}, `A owns 0,1,2,3,4,5\n.*A owns 0,1  B owns 2,3  C owns 4,5\n.*crashes.*lag 0 +B owns 0,1,2  C owns 3,4,5\n`},
		"given cluster": {Options{ZooKeeper: cluster.zk.Addr(), Live: true}, `\x1b\[J.* 0  A .* 0  B .*both named zkconsumer-demo-`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			tc.opts.Out, tc.opts.Step, tc.opts.Warn = &out, 200*time.Millisecond, func(err error) { t.Log(err) }
			if err := Run(t.Context(), tc.opts); err != nil {
				t.Fatalf("%v\n%s", err, &out)
			}
			text := out.String()
			if !regexp.MustCompile("(?s)"+tc.want).MatchString(text) || strings.Contains(text, "\x1b") != tc.opts.Live {
				t.Errorf("output does not match %s:\n%s", tc.want, text)
			}
			var produced, handled, repeated int
			_, err := fmt.Sscanf(text[strings.LastIndex(text, "produced"):], "produced %d, handled %d, lost 0, repeated %d", &produced, &handled, &repeated)
			if err != nil || produced == 0 || handled != produced+repeated {
				t.Errorf("the totals do not add up (%v):\n%s", err, text)
			}
		})
	}
}

var errFull = errors.New("disk full")

type fullWriter struct{}

func (fullWriter) Write([]byte) (int, error) { return 0, errFull }

func TestRunStopsWhenItCannotPrint(t *testing.T) {
	if err := Run(t.Context(), Options{Out: fullWriter{}, Step: time.Hour, Warn: func(error) {}}); !errors.Is(err, errFull) {
		t.Errorf("error = %v, want %v", err, errFull)
	}
}

func TestRepeatsDoNotHideALoss(t *testing.T) {
	l := newLedger()
	for _, value := range []string{"a", "b", "c"} {
		l.produce(value)
	}
	for _, value := range []string{"a", "a", "c"} {
		l.handle(value)
	}
	if got := l.totals(); got.String() != "produced 3, handled 3, lost 1, repeated 1" || got.err() == nil {
		t.Errorf("totals = %v, error %v", got, got.err())
	}
}
