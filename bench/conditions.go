package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// The cases in this file are the conditions of production: distance, a slow
// broker, many quiet partitions, and an application that pauses.

// distant reads through a proxy that delays each direction's bytes.
func distant(ctx context.Context, r *rig) (*table, error) {
	t := newTable("")
	data, err := r.newTopic(ctx, "distant", shape{servers: servers{proxied: true}, messages: r.scaled(6e6)})
	if err != nil {
		return nil, err
	}
	t.title = data.describe() + ", by round trip"
	if err := r.warmUp(ctx, data); err != nil {
		return nil, err
	}
	link := r.cluster.Brokers[0].Proxy
	defer link.Delay(0)
	for _, roundTrip := range []time.Duration{2 * time.Millisecond, 20 * time.Millisecond, 80 * time.Millisecond} {
		link.Delay(roundTrip)
		row := func(reader string, streams int) string {
			if reader == franz {
				return fmt.Sprint(roundTrip, ", ", reader)
			}
			return fmt.Sprint(roundTrip, ", ", reader, " on ", streams)
		}
		streamCounts := map[string][]int{ours: {1, job.Streams}, franz: {1}}
		err := r.inTurn([]string{ours, franz}, func(reader string) (err error) {
			for _, streams := range streamCounts[reader] {
				j := r.job(job.Drain, data)
				j.Streams = streams
				err = errors.Join(err, r.drain(ctx, reader, j, data, t, row(reader, streams)))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, streams := range streamCounts[ours] {
			own, peer := row(ours, streams), row(franz, 1)
			t.atLeast(own+": rate over franz-go's", t.median(own, rate)/t.median(peer, rate), 1)
			t.atMost(own+": memory over franz-go's", t.median(own, memory)/t.median(peer, memory), 1)
		}
	}
	return t, nil
}

// uneven times the partitions of two brokers, while the third is near and while it is far.
func uneven(ctx context.Context, r *rig) (*table, error) {
	const brokers, slow, delay = 3, 2, 200 * time.Millisecond
	data, err := r.newTopic(ctx, "uneven", shape{servers: servers{brokers: brokers, proxied: true}, messages: r.scaled(9e6)})
	if err != nil {
		return nil, err
	}
	t := newTable(fmt.Sprintf("%s on %d brokers; the rate of two brokers' partitions, also with the third %v away", data.describe(), brokers, delay))
	if err := r.warmUp(ctx, data); err != nil {
		return nil, err
	}
	link := r.cluster.Brokers[slow].Proxy
	defer link.Delay(0)
	const beside = ", one slow"
	err = r.inTurn([]string{ours, franz}, func(reader string) error {
		measure := func(roundTrip time.Duration, row string) error {
			link.Delay(roundTrip)
			j := r.job(job.Drain, data)
			for p := int32(slow); int(p) < data.partitions; p += brokers {
				j.Ignored = append(j.Ignored, p)
			}
			return r.drain(ctx, reader, j, data, t, row)
		}
		return errors.Join(measure(0, reader), measure(delay, reader+beside))
	})
	t.atLeast("rate beside a slow broker over the rate without", 1/t.ratio(rate, ours+beside), 0.9)
	return t, err
}

// hot reads one partition's backlog, and then its new messages, among many empty ones.
func hot(ctx context.Context, r *rig) (*table, error) {
	defer r.dropCluster()
	s := shape{servers: servers{version: realcluster.Kafka11}, partitions: max(r.scaled(1000), 40), messages: r.scaled(4e6), hot: true}
	data, err := r.newTopic(ctx, "hot", s)
	if err != nil {
		return nil, err
	}
	t := newTable(data.describe() + ", all in one of them")
	readers := []string{ours, sarama, franz}
	err = errors.Join(r.warmUp(ctx, data),
		r.inTurn(readers, func(reader string) error { return r.drain(ctx, reader, r.job(job.Drain, data), data, t, reader) }))
	if err == nil {
		err = r.inTurn(readers, func(reader string) error { return r.followTopic(ctx, reader, reader, data, t) })
	}
	least, _ := t.ratios(rate, readers[1:]...)
	t.atLeast("rate over the best peer's", least, 1)
	for _, column := range []string{p50, p99} {
		_, most := t.ratios(column, readers[1:]...)
		t.atMost(column+" over the best peer's", most, 1)
	}
	return t, err
}

const (
	fetched = "bytes read over bytes delivered"
	// messageOverhead is what format 0 adds to a value.
	messageOverhead = 26
)

func pause(ctx context.Context, r *rig) (*table, error) {
	data, err := r.newTopic(ctx, "pause", shape{messages: r.scaled(2e6)})
	if err != nil {
		return nil, err
	}
	t := newTable(data.describe() + ", with Pause and Resume every 100")
	err = r.inTurn([]string{ours}, func(reader string) error {
		j := r.job(job.Drain, data)
		j.PauseEvery = 100
		return r.drain(ctx, reader, j, data, t, reader)
	})
	t.atMost(fetched, t.median(ours, fetched), 1.2)
	return t, err
}

const (
	brokerCPU   = "broker's % of a core"
	brokerBytes = "broker's KB/s"
	ownCPU      = "reader's % of a core"
	nobody      = "no reader"
)

// quiet measures what a reader of many idle partitions costs itself and its broker.
func quiet(ctx context.Context, r *rig) (*table, error) {
	t := newTable("nothing to read; the broker's figures include what it does with no reader")
	for _, partitions := range []int{r.scaled(1000), r.scaled(10_000)} {
		for _, c := range []struct {
			version realcluster.Version
			peer    string
			share   float64
		}{{realcluster.Kafka11, franz, 1}, {realcluster.Kafka08, jvm, 0.5}} {
			row := func(reader string) string { return fmt.Sprint(c.version, ", ", partitions, ", ", reader) }
			r.dropCluster()
			data, err := r.newTopic(ctx, "quiet", shape{servers: servers{version: c.version}, partitions: partitions})
			for _, reader := range append(r.chosen(ours, c.peer), nobody) {
				if err == nil {
					err = r.watchIdle(ctx, reader, data, t, row(reader))
				}
			}
			if err != nil {
				return t, err
			}
			for _, column := range []string{brokerCPU, brokerBytes, ownCPU} {
				cost := func(reader string) float64 {
					return max(t.median(row(reader), column)-t.median(row(nobody), column), 0)
				}
				t.atMost(fmt.Sprint(row(ours), ": ", column, " over ", c.peer, "'s"), cost(ours)/cost(c.peer), c.share)
			}
		}
	}
	r.dropCluster()
	return t, nil
}

// watchIdle takes all rounds from one run, after a span in which the reader settles.
func (r *rig) watchIdle(ctx context.Context, reader string, data *topic, t *table, row string) error {
	broker := r.cluster.Brokers[0].Pid()
	readerCPU := func() (time.Duration, error) { return 0, nil }
	if reader != nobody {
		p, err := r.start(ctx, reader, r.job(job.Drain, data))
		if err != nil {
			return err
		}
		defer p.stop()
		if reader != jvm {
			defer p.wait() //nolint:errcheck // it only lets the reader write its profile
		}
		if _, err := p.report(); err != nil {
			return err
		}
		readerCPU = p.cpu
	}
	const span = 10 * time.Second // two of the longest polls
	var before [3]float64
	for round := range r.rounds + 1 {
		time.Sleep(span)
		used, err1 := cpuOf(broker)
		read, written, err2 := transferred(broker)
		own, err3 := readerCPU()
		if err := errors.Join(ctx.Err(), err1, err2, err3); err != nil {
			return err
		}
		now := [3]float64{100 * used.Seconds(), (read + written) / 1000, 100 * own.Seconds()}
		for i, column := range []string{brokerCPU, brokerBytes, ownCPU} {
			if round > 0 {
				t.add(row, column, (now[i]-before[i])/span.Seconds())
			}
		}
		before = now
	}
	return nil
}
