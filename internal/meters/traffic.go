package meters

import (
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

type topicMeters struct{ messages, bytes metrics.Meter }

type fetchMeters struct {
	time metrics.Timer
	size metrics.Histogram
}

type brokerMeters struct {
	fetchMeters
	requests, bytes metrics.Meter
}

func (s *Set) newTopicMeters(tags ...Tag) topicMeters {
	return topicMeters{
		messages: register(s, metrics.NewMeter(), TopicMessages, tags...),
		bytes:    register(s, metrics.NewMeter(), TopicBytes, tags...),
	}
}

func (s *Set) newFetchMeters(tags ...Tag) fetchMeters {
	return fetchMeters{
		time: register(s, newTimer(), FetchTime, tags...),
		size: register(s, newHistogram(), FetchResponseSize, tags...),
	}
}

// topic returns a topic's meters, registering them at first. The caller holds s.mu.
func (s *Set) topic(name string) topicMeters {
	t, ok := s.topics[name]
	if !ok {
		t = s.newTopicMeters(Tag{TagTopic, name})
		s.topics[name] = t
		s.gauge(func() int64 { return s.owned(name) }, OwnedPartitions, Tag{TagGroup, s.group}, Tag{TagTopic, name})
	}
	return t
}

// IdleTopics returns the topics that have meters but no partition, in order.
func (s *Set) IdleTopics() (topics []string) {
	s.change(func() {
		idle := maps.Clone(s.topics)
		for tp := range s.partitions {
			delete(idle, tp.Topic)
		}
		topics = slices.Sorted(maps.Keys(idle))
	})
	return topics
}

// RemoveTopic unregisters the meters of a topic that was deleted.
func (s *Set) RemoveTopic(name string) {
	s.change(func() {
		tag := Tag{TagTopic, name}
		delete(s.topics, name)
		s.unregister(s.name(TopicMessages, tag).String())
		s.unregister(s.name(TopicBytes, tag).String())
		s.unregister(s.name(OwnedPartitions, Tag{TagGroup, s.group}, tag).String())
	})
}

// Delivered counts messages handed to the application.
func (s *Set) Delivered(topic string, messages int) {
	s.change(func() {
		s.topic(topic).messages.Mark(int64(messages))
		s.allTopics.messages.Mark(int64(messages))
	})
}

// Fetched counts the bytes of one chunk.
func (s *Set) Fetched(topic string, bytes int) {
	s.change(func() {
		s.topic(topic).bytes.Mark(int64(bytes))
		s.allTopics.bytes.Mark(int64(bytes))
	})
}

// Response records one fetch response.
func (s *Set) Response(r feed.Response) {
	s.change(func() {
		b := s.broker(r.Broker)
		b.requests.Mark(1)
		b.bytes.Mark(int64(r.Bytes))
		for _, m := range [...]fetchMeters{b.fetchMeters, s.allFetches} {
			m.time.Update(r.Elapsed)
			m.size.Update(int64(r.Bytes))
		}
	})
}

func (s *Set) broker(addr string) *brokerMeters {
	b := s.brokers[addr]
	if b == nil {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			host = addr
		}
		tags := []Tag{{TagBrokerHost, host}, {TagBrokerPort, port}}
		b = &brokerMeters{
			fetchMeters: s.newFetchMeters(tags...),
			requests:    register(s, metrics.NewMeter(), FetcherRequests, tags...),
			bytes:       register(s, metrics.NewMeter(), FetcherBytes, tags...),
		}
		s.brokers[addr] = b
	}
	return b
}

func (s *Set) minFetchRate() (least float64) {
	s.change(func() {
		first := true
		for _, b := range s.brokers {
			if rate := b.requests.Rate1(); first || rate < least {
				least, first = rate, false
			}
		}
	})
	return least
}

// histogram's Sum covers every value, as its Count does; go-metrics would sum
// only the sample, which gives wrong averages.
type histogram struct {
	metrics.Histogram
	sum atomic.Int64
}

// newHistogram samples as the JVM's does, favouring the last five minutes.
func newHistogram() *histogram {
	return &histogram{Histogram: metrics.NewHistogram(metrics.NewExpDecaySample(1028, 0.015))}
}

func (h *histogram) Update(v int64) {
	h.sum.Add(v)
	h.Histogram.Update(v)
}

func (h *histogram) Sum() int64 { return h.sum.Load() }

// timer is to a metrics.Timer what histogram is to a metrics.Histogram.
type timer struct {
	metrics.Timer
	sum atomic.Int64
}

func newTimer() *timer { return &timer{Timer: metrics.NewTimer()} }

func (t *timer) Update(d time.Duration) {
	t.sum.Add(int64(d))
	t.Timer.Update(d)
}

func (t *timer) Sum() int64 { return t.sum.Load() }
