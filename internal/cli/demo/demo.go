// Package demo shows a consumer group at work: it produces, adds members,
// crashes one, and counts what became of every message.
//
// It reaches the cluster only over the network, so the same code runs against
// the in-process servers and real ones. Owners and lag are read from the
// servers, not from the members.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	partitions = 6
	// One member is slower than the producer, and two are faster.
	produceEvery, produceCount = 50 * time.Millisecond, 10
	handleTime                 = 7 * time.Millisecond
	commitEvery                = 300 * time.Millisecond
	refreshEvery               = 100 * time.Millisecond
	// patience bounds each wait for the cluster or the group.
	patience = 30 * time.Second
)

// Options says where the demo runs and how it is shown.
type Options struct {
	// ZooKeeper is a real cluster's connect string. If empty, the demo starts
	// a cluster in this process.
	ZooKeeper string
	Out       io.Writer
	// Live redraws a table in place, for a terminal.
	Live bool
	// Step is the time between the events of the story.
	Step time.Duration
	// Warn receives trouble that the demo goes on through.
	Warn func(error)
}

// Run plays the demo and prints its totals. It fails if a message was lost.
func Run(ctx context.Context, opts Options) error {
	d := &demo{opts: opts, screen: newScreen(opts.Out, opts.Live), ledger: newLedger(), name: "demo"}
	if opts.ZooKeeper == "" {
		local, err := startLocal()
		if err != nil {
			return err
		}
		defer local.close()
		d.opts.ZooKeeper = local.zk.Addr()
		d.screen.event("started ZooKeeper and %d brokers in this process", localBrokers)
	} else {
		d.name = "zkconsumer-demo-" + strings.ToLower(rand.Text()[:8])
	}
	var err error
	if d.topic, err = createTopic(ctx, d.opts.ZooKeeper, d.name); err != nil {
		return err
	}
	defer d.topic.close()
	d.screen.event("created topic %s with %d partitions", d.name, partitions)

	err = d.play(ctx)
	d.screen.finish()
	if opts.ZooKeeper != "" {
		d.screen.printf("The topic and the group, both named %s, stay on the cluster.\n", d.name)
	}
	if err != nil && !errors.Is(err, errStuck) {
		return err
	}
	totals := d.ledger.totals()
	d.screen.printf("%s\n", totals)
	if totals.repeated > 0 {
		d.screen.printf("A crash repeats what was handled since the last commit.\n")
	}
	return errors.Join(err, totals.err(), d.screen.err())
}

type demo struct {
	opts   Options
	name   string // of the topic and of the group
	topic  *topic
	screen *screen
	ledger *ledger
}

// play runs the story while the screen follows the cluster.
func (d *demo) play(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	over, enough, produced := make(chan struct{}), make(chan struct{}), make(chan struct{})
	tasks.Go(func() error {
		defer close(produced)
		return every(ctx, produceEvery, enough, func() error { return d.topic.produce(produceCount, d.ledger) })
	})
	tasks.Go(func() error {
		return every(ctx, refreshEvery, over, func() error { return d.refresh(ctx) })
	})
	tasks.Go(func() error {
		defer close(over)
		return d.story(ctx, func() { close(enough); <-produced })
	})
	return tasks.Wait()
}

func (d *demo) story(ctx context.Context, stopProducing func()) (err error) {
	d.screen.event("producing %d messages a second", produceCount*time.Second/produceEvery)
	var members []*member
	defer func() {
		for _, m := range members {
			err = errors.Join(err, m.shutdown(ctx))
		}
	}()
	for _, name := range []string{"A", "B", "C"} {
		d.screen.event("member %s joins", name)
		m, err := d.join(ctx, name)
		if err != nil {
			return err
		}
		members = append(members, m)
		if err := d.settle(ctx, len(members)); err != nil {
			return err
		}
	}
	d.screen.event("member A crashes, with no last commit")
	members[0].crash()
	members = members[1:]
	if err := d.settle(ctx, len(members)); err != nil {
		return err
	}
	stopProducing()
	d.screen.event("the producer stops")
	if err := d.await(ctx, "commit every message", func(v view) bool { return v.lag() == 0 }); err != nil {
		return err
	}
	d.screen.event("the group has caught up")
	return nil
}

// settle waits until n members share the partitions, and lets them work.
func (d *demo) settle(ctx context.Context, n int) error {
	if err := d.await(ctx, "share the partitions", func(v view) bool { return v.sharedBy(n) }); err != nil {
		return err
	}
	return sleep(ctx, d.opts.Step)
}

var errStuck = errors.New("the group is stuck")

func (d *demo) await(ctx context.Context, what string, done func(view) bool) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		v, err := d.topic.look(ctx)
		if err != nil {
			return err
		}
		if done(v) {
			d.screen.show(v, d.ledger.totals())
			return nil
		}
		if err := sleep(ctx, refreshEvery); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: it did not %s within %v", errStuck, what, patience)
}

func (d *demo) refresh(ctx context.Context) error {
	v, err := d.topic.look(ctx)
	if err != nil {
		return err
	}
	d.screen.show(v, d.ledger.totals())
	return d.screen.err()
}

// every calls fn at each tick until it fails or stop is closed.
func every(ctx context.Context, period time.Duration, stop <-chan struct{}, fn func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := fn(); err != nil {
				return err
			}
		case <-stop:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
