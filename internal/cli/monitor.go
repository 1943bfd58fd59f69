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
	member atomic.Pointer[connector.ZookeeperConsumerConnector]
	close  func()
}

// startMonitor listens at addr, unless that is empty, and sets cfg.Metrics.
func startMonitor(cmd *cobra.Command, addr string, cfg *connector.Config) (*monitor, error) {
	m := &monitor{close: func() {}}
	if addr == "" {
		return m, nil
	}
	cfg.Metrics = metrics.NewRegistry()
	registry := prometheus.NewRegistry()
	if err := registry.Register(prommetrics.NewCollector(cfg.Metrics)); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", m.serveHealth)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			warn(cmd, fmt.Errorf("--metrics-addr: %w", err))
		}
	}()
	m.close = func() {
		server.Close()
		<-done
	}
	notef(cmd, "Serving /metrics and /healthz at http://%s", listener.Addr())
	return m, nil
}

func (m *monitor) watch(c *connector.ZookeeperConsumerConnector) { m.member.Store(c) }

// serveHealth answers 200 while the member holds exactly its share and can read
// all of it, and 503 otherwise.
func (m *monitor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	status := connector.Status{State: connector.StateIdle}
	if c := m.member.Load(); c != nil {
		status = c.Status()
	}
	health := struct {
		Healthy    bool            `json:"healthy"`
		State      connector.State `json:"state"`
		Member     string          `json:"member"`
		Partitions int             `json:"partitions"`
		Waiting    int             `json:"waiting"`
		Lag        int64           `json:"lag"`
	}{status.State == connector.StateStable, status.State, status.MemberID, len(status.Partitions), len(status.Waiting), 0}
	for _, p := range status.Partitions {
		health.Healthy = health.Healthy && p.Err == nil
		health.Lag += max(p.Lag, 0)
	}
	w.Header().Set("Content-Type", "application/json")
	if !health.Healthy {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = printJSON(w, health) // the client has gone
}
