package connector

import (
	"context"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

const (
	// surveyInterval is how stale the lag of a partition that is not fetched may get.
	surveyInterval = 3 * time.Second
	// recheckTopics is how often topics that others read are looked for.
	recheckTopics = 30 * time.Second
)

// surveyor asks the brokers what no fetch tells, for Status and the meters.
type surveyor struct {
	*parts
	idle    []string // the metered topics without a partition, as last checked
	checked time.Time
}

func (s *surveyor) run() {
	ticker := time.NewTicker(surveyInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.running.Done():
			return
		}
		s.updateEnds()
		s.dropDeletedTopics()
	}
}

// updateEnds looks up the log ends of partitions that are paused, held up or in
// a full stream. Their lag is the one that matters most.
func (s *surveyor) updateEnds() {
	unfetched := slices.DeleteFunc(s.owned.live(), (*owned).Fetching)
	if len(unfetched) == 0 {
		return
	}
	ctx, cancel := s.step()
	defer cancel()
	ends, err := s.offsetsAt(ctx, namesOf(unfetched), Latest)
	if err != nil {
		s.log.Debug("the lag of some partitions is not known", "error", err)
	}
	for _, o := range unfetched {
		if end, ok := ends[o.name()]; ok {
			o.SetEnd(end)
		} else if !o.Fetching() {
			o.SetEnd(-1)
		}
	}
}

// dropDeletedTopics takes the meters of topics that are gone out of the registry.
func (s *surveyor) dropDeletedTopics() {
	idle := s.meters.IdleTopics()
	if len(idle) == 0 || slices.Equal(idle, s.idle) && time.Since(s.checked) < recheckTopics {
		return
	}
	ctx, cancel := s.step()
	defer cancel()
	meta, err := s.backend.cluster.Metadata(ctx, idle)
	if err != nil {
		return
	}
	for _, topic := range idle {
		if meta.Partitions[topic] == nil && meta.Errors[topic] == nil {
			s.meters.RemoveTopic(topic)
		}
	}
	s.idle, s.checked = idle, time.Now()
}

// offsetsAt looks up Earliest, Latest or a time in Unix milliseconds.
func (p *parts) offsetsAt(ctx context.Context, partitions []kafka.TopicPartition, at int64) (map[kafka.TopicPartition]int64, error) {
	return p.backend.cluster.ListOffsets(ctx, partitions, at, broker.IsolationFor(p.settings.ReadCommitted))
}
