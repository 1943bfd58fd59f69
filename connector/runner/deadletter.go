package runner

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config/standalone"
	"github.com/zkconsumer/zkconsumer/stream"
)

// runnerKey finds the runner in the context of a handler or of OnFailure.
type runnerKey struct{}

// DeadLetter returns a function for Options.OnFailure that writes the message to
// a topic of the same cluster, which must exist unless the brokers create topics on
// first use. The message is given up only once all replicas have the copy. A
// function of your own may call it too, with the context that it was given.
//
// The copy has the key, value and headers. From Kafka 0.11 on, more headers give
// the origin and the cause: see docs/runner.md. A corrupt or oversized message
// cannot be copied, so its value is the text of the cause, which names its place.
func DeadLetter(topic string) func(ctx context.Context, m stream.Message, cause error) error {
	return func(ctx context.Context, m stream.Message, cause error) error {
		r, ok := ctx.Value(runnerKey{}).(*runner)
		switch {
		case !ok:
			return errors.New("DeadLetter needs the context that the runner gave to OnFailure")
		case m.Topic == topic:
			return fmt.Errorf("the message is already in the dead-letter topic %s: a runner must not read its own", topic)
		}
		if err := r.deadLetters.send(ctx, r.cfg, topic, m, cause); err != nil {
			return fmt.Errorf("write to the dead-letter topic %s: %w", topic, err)
		}
		return nil
	}
}

// deadLetters has a producer from the first dead letter on.
type deadLetters struct {
	turn       chan struct{} // guards the next two, and may be held while connecting
	producer   *producer
	closed     bool
	goroutines sync.WaitGroup
}

// producer is not sarama's SyncProducer, which shares channels among all its
// instances and so crashes tests that use testing/synctest.
type producer struct {
	sarama.AsyncProducer
	conn       *standalone.Connection
	hasHeaders bool
	sending    sync.WaitGroup
}

func (d *deadLetters) send(ctx context.Context, cfg *connector.Config, topic string, m stream.Message, cause error) error {
	p, err := d.borrow(ctx, cfg)
	if err != nil {
		return err
	}
	group, _ := cfg.Get("group.id")
	err = p.send(ctx, letter(topic, strings.TrimSpace(group), m, cause, p.hasHeaders))
	switch {
	case errors.Is(err, sarama.ErrUnknownTopicOrPartition):
		err = fmt.Errorf("create it first: %w", err)
	case errors.Is(err, sarama.ErrMessageSizeTooLarge):
		return fmt.Errorf("raise its max.message.bytes: %w", err)
	}
	if err != nil { // the brokers that it knows may be gone
		d.turn <- struct{}{}
		d.discard(p)
		<-d.turn
	}
	return err
}

func (p *producer) send(ctx context.Context, letter *sarama.ProducerMessage) error {
	defer p.sending.Done()
	result := make(chan error, 1)
	letter.Metadata = result
	select {
	case p.Input() <- letter:
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// route gives each result to its sender, until the producer is closed.
func (p *producer) route(goroutines *sync.WaitGroup) {
	goroutines.Go(func() {
		for letter := range p.Successes() {
			letter.Metadata.(chan error) <- nil
		}
	})
	goroutines.Go(func() {
		for failure := range p.Errors() {
			failure.Msg.Metadata.(chan error) <- failure.Err
		}
	})
}

// borrow returns the producer, with one more counted in its sending.
func (d *deadLetters) borrow(ctx context.Context, cfg *connector.Config) (p *producer, err error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if d.closed {
		return nil, stream.ErrClosed
	}
	if d.producer == nil {
		if d.producer, err = startProducer(ctx, cfg); err != nil {
			return nil, err
		}
		d.producer.route(&d.goroutines)
	}
	d.producer.sending.Add(1)
	return d.producer, nil
}

func startProducer(ctx context.Context, cfg *connector.Config) (*producer, error) {
	settings, _, err := standalone.Resolve(cfg)
	if err != nil {
		return nil, err
	}
	p := new(producer)
	if p.conn, err = standalone.Connect(ctx, &settings, cfg.Logger); err != nil {
		return nil, err
	}
	config, addrs, err := p.conn.Brokers.SaramaConfig(ctx)
	if err == nil {
		config.Metadata.Full = false
		config.Producer.Partitioner = sarama.NewMurmur2Partitioner
		config.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) - 1<<20 // the brokers have the say
		config.Producer.Compression = sarama.CompressionGZIP                 // the original may have fitted only so
		p.hasHeaders = config.Version.IsAtLeast(sarama.V0_11_0_0)
		p.AsyncProducer, err = sarama.NewAsyncProducer(addrs, config)
	}
	if err != nil {
		p.conn.Close()
		return nil, err
	}
	return p, nil
}

// discard closes p, if it is still the producer. The caller has the turn.
func (d *deadLetters) discard(p *producer) {
	if p != nil && d.producer == p {
		d.producer = nil
		d.goroutines.Go(func() {
			p.conn.Close()
			p.sending.Wait()
			p.AsyncClose()
		})
	}
}

func (d *deadLetters) close() {
	d.turn <- struct{}{}
	d.closed = true
	d.discard(d.producer)
	<-d.turn
	d.goroutines.Wait()
}

// maxCause keeps a long error from making the letter too large.
const maxCause = 4096

// letter has the time of its writing, so that retention counts from then.
func letter(topic, group string, m stream.Message, cause error, withHeaders bool) *sarama.ProducerMessage {
	text := fmt.Sprint(cause)
	text = strings.ToValidUTF8(text[:min(len(text), maxCause)], "")
	if failure, ok := cause.(*stream.Error); ok && m.Value == nil && failure.Offset == m.Offset { //nolint:errorlint // a handler's error may wrap one
		m.Value = []byte(text)
	}
	letter := &sarama.ProducerMessage{Topic: topic}
	if m.Key != nil {
		letter.Key = sarama.ByteEncoder(m.Key)
	}
	if m.Value != nil {
		letter.Value = sarama.ByteEncoder(m.Value)
	}
	if !withHeaders {
		return letter
	}
	for _, h := range m.Headers {
		letter.Headers = append(letter.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
	}
	add := func(name, value string) {
		letter.Headers = append(letter.Headers, sarama.RecordHeader{Key: []byte("zkconsumer.dead." + name), Value: []byte(value)})
	}
	add("version", "1")
	add("group", group)
	add("topic", m.Topic)
	add("partition", strconv.Itoa(int(m.Partition)))
	add("offset", strconv.FormatInt(m.Offset, 10))
	if !m.Timestamp.IsZero() {
		add("timestamp", strconv.FormatInt(m.Timestamp.UnixMilli(), 10))
	}
	add("cause", text)
	return letter
}
