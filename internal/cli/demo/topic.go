package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// topic is the demo's topic, with the connections that feed it and watch the
// group of the same name.
type topic struct {
	name       string
	partitions []kafka.TopicPartition
	session    *zksession.Session
	brokers    *broker.Cluster
	producer   sarama.SyncProducer
	sent       int
}

func createTopic(ctx context.Context, connect, name string) (*topic, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	session, err := zksession.Dial(ctx, zksession.Options{Connect: connect})
	if err != nil {
		return nil, err
	}
	t := &topic{name: name, session: session}
	for p := range int32(partitions) {
		t.partitions = append(t.partitions, kafka.TopicPartition{Topic: name, Partition: p})
	}
	settings := config.Settings{ClientID: "zkconsumer-demo"}
	t.brokers = settings.Cluster(nil, func(context.Context) (*zksession.Session, error) { return session, nil })
	if err := t.open(ctx); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *topic) open(ctx context.Context) error {
	// Leave no topic behind on a cluster that cannot be reached.
	if _, err := t.brokers.Topics(ctx); err != nil {
		return err
	}
	err := znodes.CreateTopic(ctx, t.session, znodes.NewTopic{Name: t.name, Partitions: partitions, ReplicationFactor: 1})
	if err != nil {
		return err
	}
	for backoff := new(retry.Backoff); ; {
		_, err := t.brokers.ListOffsets(ctx, t.partitions, kafka.Latest, broker.ReadUncommitted)
		if err == nil {
			break
		}
		if !backoff.Wait(ctx) {
			return fmt.Errorf("wait for the leaders of topic %s: %w", t.name, errors.Join(ctx.Err(), err))
		}
	}
	config, addrs, err := t.brokers.SaramaConfig(ctx)
	if err != nil {
		return err
	}
	config.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	t.producer, err = sarama.NewSyncProducer(addrs, config)
	return err
}

func (t *topic) close() {
	if t.producer != nil {
		_ = t.producer.Close() // each send has had its answer
	}
	t.brokers.Close()
	t.session.Close()
}

// produce sends n numbered messages and enters them in the ledger.
func (t *topic) produce(n int, l *ledger) error {
	values, batch := make([]string, n), make([]*sarama.ProducerMessage, n)
	for i := range batch {
		t.sent++
		values[i] = fmt.Sprintf("message %d", t.sent)
		batch[i] = &sarama.ProducerMessage{Topic: t.name, Value: sarama.StringEncoder(values[i])}
	}
	if err := t.producer.SendMessages(batch); err != nil {
		if each, ok := errors.AsType[sarama.ProducerErrors](err); ok && len(each) > 0 {
			err = each[0].Err
		}
		return fmt.Errorf("produce to topic %s: %w", t.name, err)
	}
	for _, value := range values {
		l.produce(value)
	}
	return nil
}

// look reads the offsets before the logs' ends, so no lag is negative.
func (t *topic) look(ctx context.Context) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	v, nodes := view{taken: time.Now()}, znodes.Group(t.name)
	owners, err := znodes.Owners(ctx, t.session, nodes)
	if err != nil {
		return v, err
	}
	offsets, err := group.Offsets(offsetnodes.Read(ctx, t.session, nodes, t.partitions))
	if err != nil {
		return v, err
	}
	ends, err := t.brokers.ListOffsets(ctx, t.partitions, kafka.Latest, broker.ReadUncommitted)
	for i, tp := range t.partitions {
		id, _, _ := znodes.SplitThreadID(owners[tp])
		v.rows[i] = row{owner: strings.TrimPrefix(id, t.name+"_"), committed: max(offsets[tp], 0), end: ends[tp]}
	}
	return v, err
}
