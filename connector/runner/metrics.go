package runner

import (
	"cmp"
	"strconv"
	"strings"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/meters"
)

// measure puts the runner's metrics in the Config's registry, until undo is called.
func (r *runner) measure() (undo func()) {
	registry := r.cfg.Metrics
	if registry == nil {
		return func() {}
	}
	client, _ := r.cfg.Get("client.id")
	group, _ := r.cfg.Get("group.id")
	tags := []meters.Tag{{Key: meters.TagClient, Value: strings.TrimSpace(cmp.Or(client, group))}}
	name := func(metric meters.Metric) string { return meters.Name{Metric: metric, Tags: tags}.String() }
	// Runners that share a registry and a client.id are numbered, as connectors are.
	for n := 2; registry.Register(name(meters.HandlerFailures), r.reporter.failures) != nil; n++ {
		tags = append(tags[:1], meters.Tag{Key: meters.TagConnector, Value: strconv.Itoa(n)})
	}
	registry.GetOrRegister(name(meters.GivenUp), r.reporter.givenUp)
	registry.GetOrRegister(name(meters.Handled), r.reporter.handled)
	registry.GetOrRegister(name(meters.Retrying), metrics.NewFunctionalGauge(r.schedule.retrying))
	return func() {
		for _, metric := range []meters.Metric{meters.Retrying, meters.Handled, meters.GivenUp, meters.HandlerFailures} {
			registry.Unregister(name(metric))
		}
	}
}

func (s *schedule) retrying() (messages int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for j := range s.failed {
		messages += int64(len(j.runs))
	}
	return messages
}
