package cli

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	metrics "github.com/rcrowley/go-metrics"
	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/prommetrics"
)

// monitor serves a member's metrics and health over HTTP.
type monitor struct {
	member atomic.Pointer[watched]
	close  func()
}

// startMonitor listens at addr, unless that is empty, and sets cfg.Metrics.
func startMonitor(cmd *cobra.Command, addr string, cfg *connector.Config, more ...prometheus.Collector) (*monitor, error) {
	m := &monitor{close: func() {}}
	if addr == "" {
		return m, nil
	}
	cfg.Metrics = metrics.NewRegistry()
	registry := prometheus.NewRegistry()
	for _, collector := range append(more, prommetrics.NewCollector(cfg.Metrics)) {
		if err := registry.Register(collector); err != nil {
			return nil, err
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", m.serve(watched.Healthy, false))
	mux.HandleFunc("GET /livez", m.serve(watched.Alive, true))
	var err error
	m.close, err = serveHTTP(cmd, addr, mux)
	return m, err
}

// serveHTTP serves pages at --metrics-addr until stop is called.
func serveHTTP(cmd *cobra.Command, addr string, pages http.Handler) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	server := &http.Server{Handler: pages, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			warn(cmd, fmt.Errorf("--metrics-addr: %w", err))
		}
	}()
	notef(cmd, "Serving /metrics and /healthz at http://%s", listener.Addr())
	return func() {
		server.Close()
		<-done
	}, nil
}

// watched is a connector, or whatever stands for one.
type watched interface {
	Status() connector.Status
	Healthy() error
	Alive() error
}

func (m *monitor) watch(member watched) { m.member.Store(&member) }

// healthPage is the body of /healthz and /livez.
type healthPage struct {
	Healthy    bool            `json:"healthy"`
	State      connector.State `json:"state"`
	Member     string          `json:"member"`
	Partitions int             `json:"partitions"`
	Waiting    int             `json:"waiting"`
	Lag        int64           `json:"lag"` // -1 unless that of every partition is known
	Problems   []problemRow    `json:"problems,omitempty"`
}

type problemRow struct {
	Kind       connector.ProblemKind `json:"kind"`
	Partitions []string              `json:"partitions,omitempty"`
	Since      time.Time             `json:"since"`
	Error      string                `json:"error"`
}

// serve answers 200 while check passes and 503 otherwise. Before there is a
// member, only a liveness check passes.
func (m *monitor) serve(check func(watched) error, atStart bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		page, ok := healthPage{State: connector.StateIdle, Lag: -1}, atStart
		if member := m.member.Load(); member != nil {
			page, ok = newHealthPage((*member).Status()), check(*member) == nil
			page.Healthy = (*member).Healthy() == nil
		}
		w.Header().Set("Content-Type", "application/json")
		if !ok {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = printJSON(w, page) // the client has gone
	}
}

func newHealthPage(status connector.Status) healthPage {
	page := healthPage{State: status.State, Member: status.MemberID, Partitions: len(status.Partitions), Waiting: len(status.Waiting)}
	known := status.State == connector.StateStable
	for _, p := range status.Partitions {
		known = known && p.Lag >= 0
		page.Lag += p.Lag
	}
	if !known {
		page.Lag = -1
	}
	for _, p := range status.Problems {
		row := problemRow{Kind: p.Kind, Since: p.Since, Error: p.Error()}
		for _, tp := range p.Partitions {
			row.Partitions = append(row.Partitions, tp.String())
		}
		page.Problems = append(page.Problems, row)
	}
	return page
}
