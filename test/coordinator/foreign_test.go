package coordinator

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zkconsumer/zkconsumer/test/scenario"
)

// foreign is a member of a scene's group that is another client.
type foreign struct {
	assigned func() []int32
	// delivered has the offsets that it and its predecessors have read of a partition.
	delivered func(partition int32) []int64
	// start takes a strategy, and an instance id or "".
	start func(strategy, instanceID string)
	stop  func()
	// forgets says that under sticky it does not tell the leader what it had.
	forgets bool
}

func (r rig) java(s *scenario.Scene) foreign {
	host := modernHost.Get(s.T)
	classes := map[string]string{"range": "Range", "sticky": "Sticky", cooperative: "CooperativeSticky"}
	return foreign{
		assigned: func() (ids []int32) {
			for _, tp := range host.Assigned(s.Topic) {
				ids = append(ids, tp.Partition)
			}
			return ids
		},
		delivered: func(partition int32) (offsets []int64) {
			for _, m := range host.Messages() {
				if m.Topic == s.Topic && m.Partition == partition {
					offsets = append(offsets, m.Offset)
				}
			}
			return offsets
		},
		start: func(strategy, instanceID string) {
			properties := map[string]string{
				"partition.assignment.strategy": "org.apache.kafka.clients.consumer." + classes[strategy] + "Assignor",
				"heartbeat.interval.ms":         "200",
			}
			if instanceID != "" {
				properties["group.instance.id"] = instanceID
			}
			check(s.T, host.Start(r.ctx, r.javaMember(s, properties)))
		},
		stop: func() { check(s.T, host.Shutdown(r.ctx, s.Topic)) },
	}
}

func (r rig) franz(s *scenario.Scene) foreign {
	var (
		mu      sync.Mutex
		held    []int32
		seen    = map[int32][]int64{}
		client  *kgo.Client
		polling sync.WaitGroup
	)
	locked := func(f func()) {
		mu.Lock()
		defer mu.Unlock()
		f()
	}
	stop := func() {
		if client != nil {
			client.Close()
			polling.Wait()
		}
	}
	s.Cleanup(stop)
	balancers := map[string]kgo.GroupBalancer{"range": kgo.RangeBalancer(), "sticky": kgo.StickyBalancer(), cooperative: kgo.CooperativeStickyBalancer()}
	return foreign{
		assigned: func() (ids []int32) {
			locked(func() { ids = slices.Clone(held) })
			return ids
		},
		delivered: func(partition int32) (offsets []int64) {
			locked(func() { offsets = slices.Clone(seen[partition]) })
			return offsets
		},
		start: func(strategy, instanceID string) {
			opts := []kgo.Opt{
				kgo.SeedBrokers(r.real.Addrs()...), kgo.ConsumerGroup(s.Topic), kgo.ConsumeTopics(s.Topic),
				kgo.Balancers(balancers[strategy]), kgo.HeartbeatInterval(heartbeat), kgo.FetchMaxWait(heartbeat), kgo.DisableAutoCommit(),
				kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, got map[string][]int32) {
					locked(func() { held = append(held, got[s.Topic]...) })
				}),
				kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, gone map[string][]int32) {
					if err := client.CommitUncommittedOffsets(r.ctx); err != nil {
						s.Log("franz-go:", err) // and the repeats fail the test
					}
					locked(func() {
						held = slices.DeleteFunc(held, func(p int32) bool { return slices.Contains(gone[s.Topic], p) })
					})
				}),
			}
			if instanceID != "" {
				opts = append(opts, kgo.InstanceID(instanceID))
			}
			var err error
			client, err = kgo.NewClient(opts...)
			check(s.T, err)
			polling.Go(func() {
				for fetches := kgo.Fetches(nil); !fetches.IsClientClosed(); {
					fetches = client.PollFetches(context.Background())
					fetches.EachRecord(func(record *kgo.Record) {
						locked(func() { seen[record.Partition] = append(seen[record.Partition], record.Offset) })
					})
				}
			})
		},
		stop: stop, forgets: true,
	}
}
