package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/exporter"
	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// exporterRetry is the longest pause after a reading that failed.
const exporterRetry = 5 * time.Second

type exporterFlags struct {
	fleetFlags
	addr     string
	interval time.Duration

	op *operator // nil while there is no connection
}

func newExporterCommand() *cobra.Command {
	var f exporterFlags
	cmd := &cobra.Command{
		Use:   "exporter",
		Short: "Serve every group's lag and verdict to Prometheus",
		Long: `Read all groups and topics every --interval, and serve the figures at /metrics under
the names of kafka_exporter, with the verdicts of zkconsumer inventory beside them.

A scrape never waits for the cluster. Through an outage the last figures stay, and
zkconsumer_exporter_stale and /healthz say that they are old.`,
		Example: `  zkconsumer exporter --zookeeper zk1:2181 --metrics-addr :9308`,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.registerFleet(cmd)
	flags := cmd.Flags()
	flags.Lookup("timeout").Usage = "give up one reading after this long; 0 waits for ever. The default limits only the servers' silence"
	flags.StringVar(&f.addr, "metrics-addr", "127.0.0.1:9308", "serve /metrics, /healthz and /livez at `host:port`")
	flags.DurationVar(&f.interval, "interval", 15*time.Second, "pause between two readings")
	return cmd
}

func (f *exporterFlags) run(cmd *cobra.Command) error {
	watcher, err := f.watcher()
	switch {
	case err != nil:
		return err
	case f.interval <= 0 || f.timeout < 0 || f.addr == "":
		return errors.New("--interval must be above 0, --timeout not negative, and --metrics-addr not empty")
	}
	if _, err := f.resolve(); err != nil { // bad settings will not mend themselves
		return err
	}
	watcher.AllPartitions = true
	figures := exporter.New(f.interval)
	stop, err := serveHTTP(cmd, f.addr, exporterPages(figures))
	if err != nil {
		return err
	}
	defer stop()
	return f.keepReading(cmd, watcher, figures)
}

// keepReading goes on through any outage, and tells of trouble when that changes.
func (f *exporterFlags) keepReading(cmd *cobra.Command, watcher *fleet.Watcher, figures *exporter.Exporter) error {
	defer f.disconnect()
	var told []string
	for ctx, first := cmd.Context(), true; ; first = false {
		var trouble []string
		err := f.within(ctx, func(ctx context.Context) (err error) {
			trouble, err = f.read(ctx, watcher, figures)
			return err
		})
		pause := f.interval
		switch {
		case ctx.Err() != nil:
			return nil
		case first && errors.Is(err, topicadmin.ErrTwoClusters):
			return err
		case err != nil:
			figures.Fail(err)
			f.disconnect()
			trouble, pause = []string{"cannot read the cluster, so the figures are old: " + err.Error()}, min(pause, exporterRetry)
		}
		if !slices.Equal(trouble, told) {
			if warnAll(cmd, trouble); len(trouble) == 0 {
				notef(cmd, "The whole cluster can be read again.")
			}
		}
		if told = trouble; !retry.Sleep(ctx, pause) {
			return nil
		}
	}
}

// read publishes one reading, and returns what it had to leave out.
func (f *exporterFlags) read(ctx context.Context, watcher *fleet.Watcher, figures *exporter.Exporter) (trouble []string, err error) {
	start := time.Now()
	if f.op != nil && f.op.ZK != nil && f.op.ZK.Err() != nil {
		f.disconnect()
	}
	if f.op == nil {
		if f.op, err = f.openOperator(ctx); err != nil {
			return nil, err
		}
	}
	layout, err := topicadmin.ReadLayout(ctx, f.op.brokers, true)
	if err != nil {
		return nil, err
	}
	report, err := watcher.Read(ctx, f.op.Source)
	if err != nil {
		return nil, err
	}
	if report.BrokersErr != nil {
		return nil, report.BrokersErr
	}
	figures.Publish(start, report, layout)
	return append(report.Problems, report.Notes...), nil
}

func (f *exporterFlags) disconnect() {
	if f.op != nil {
		f.op.close()
		f.op = nil
	}
}

func exporterPages(figures *exporter.Exporter) http.Handler {
	health := func(failure int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			page := struct {
				Healthy bool   `json:"healthy"`
				Error   string `json:"error,omitempty"`
			}{Healthy: true}
			w.Header().Set("Content-Type", "application/json")
			if err := figures.Healthy(); err != nil {
				page.Healthy, page.Error = false, err.Error()
				w.WriteHeader(failure)
			}
			_ = printJSON(w, page) // the client has gone
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", figures.ServeMetrics)
	mux.HandleFunc("GET /healthz", health(http.StatusServiceUnavailable))
	mux.HandleFunc("GET /livez", health(http.StatusOK)) // a restart mends no outage
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "zkconsumer exporter: see /metrics, /healthz and /livez")
	})
	return mux
}
