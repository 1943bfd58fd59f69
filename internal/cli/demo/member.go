package demo

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
)

// member is a connector with one stream and a slow handler.
type member struct {
	connector *connector.ZookeeperConsumerConnector
	done      chan struct{}
}

func (d *demo) join(ctx context.Context, name string) (*member, error) {
	warn := func(err error) { d.screen.aside(func() { d.opts.Warn(fmt.Errorf("member %s: %w", name, err)) }) }
	cfg := connector.NewConfig(d.opts.ZooKeeper, d.name)
	cfg.OnError = warn
	if err := errors.Join(
		cfg.Set("consumer.id", name),
		cfg.Set("auto.offset.reset", "smallest"),
		cfg.Set("auto.commit.interval.ms", strconv.FormatInt(commitEvery.Milliseconds(), 10)),
	); err != nil {
		return nil, err
	}
	c, err := connector.Create(ctx, cfg)
	if err != nil {
		return nil, err
	}
	streams, err := c.CreateMessageStreams(ctx, map[string]int{d.name: 1})
	if err != nil {
		c.Abort()
		return nil, err
	}
	m := &member{connector: c, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		for message, err := range streams[d.name][0].Messages(context.WithoutCancel(ctx)) {
			if err != nil {
				warn(err)
				continue
			}
			time.Sleep(handleTime)
			d.ledger.handle(string(message.Value))
		}
	}()
	return m, nil
}

func (m *member) crash() {
	m.connector.Abort()
	<-m.done
}

func (m *member) shutdown(ctx context.Context) error {
	err := m.connector.Shutdown(context.WithoutCancel(ctx))
	<-m.done
	return err
}
