package console

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
)

// recorder is a producer that hands each batch to a function.
type recorder struct {
	sarama.SyncProducer
	send func([]*sarama.ProducerMessage) error
}

func (r recorder) SendMessages(batch []*sarama.ProducerMessage) error {
	if len(batch) == 0 {
		return nil
	}
	return r.send(batch)
}

func TestLongLinesTravelAlone(t *testing.T) {
	var sizes [][]int
	s := Sender{Batch: 100, Producer: recorder{send: func(batch []*sarama.ProducerMessage) error {
		var lengths []int
		for _, m := range batch {
			lengths = append(lengths, m.Value.Length())
		}
		sizes = append(sizes, lengths)
		return nil
	}}}
	sent, err := s.Send(t.Context(), strings.NewReader("a\r\n\n"+strings.Repeat("x", 3<<20)+"\nbb\nend"))
	if want := [][]int{{1, 0}, {3 << 20}, {2}, {3}}; sent != 5 || err != nil || !slices.EqualFunc(sizes, want, slices.Equal) {
		t.Errorf("sent %d as %v, %v", sent, sizes, err)
	}
}

func TestSendStopsAtARefusal(t *testing.T) {
	batches := 0
	s := Sender{Batch: 2, Producer: recorder{send: func(batch []*sarama.ProducerMessage) error {
		if batches++; batches == 2 {
			return sarama.ProducerErrors{{Msg: batch[1], Err: sarama.ErrInvalidMessage}}
		}
		return nil
	}}}
	sent, err := s.Send(t.Context(), strings.NewReader("1\n2\n3\n4\n5\n"))
	if sent != 3 || batches != 2 || !errors.Is(err, sarama.ErrInvalidMessage) || !strings.Contains(err.Error(), "line 4") {
		t.Errorf("sent %d in %d batches, %v", sent, batches, err)
	}
}

func TestALineIsSentWithoutWaitingForTheNext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	open, w := io.Pipe()
	defer w.Close()
	s := Sender{Batch: 100, Producer: recorder{send: func([]*sarama.ProducerMessage) error { cancel(); return nil }}}
	if sent, err := s.Send(ctx, io.MultiReader(strings.NewReader("whole\nhalf"), open)); sent != 1 || !errors.Is(err, context.Canceled) {
		t.Errorf("sent %d, %v", sent, err)
	}
}

func TestABatchThatIsTooLargeIsSplit(t *testing.T) {
	var got []string
	s := Sender{Batch: 100, Producer: recorder{send: func(batch []*sarama.ProducerMessage) error {
		var values []string
		var refused sarama.ProducerErrors
		for _, m := range batch {
			value, _ := m.Value.Encode()
			values, refused = append(values, string(value)), append(refused, &sarama.ProducerError{Msg: m, Err: sarama.ErrMessageSizeTooLarge})
		}
		if len(strings.Join(values, "")) > 3 {
			return refused
		}
		got = append(got, values...)
		return nil
	}}}
	sent, err := s.Send(t.Context(), strings.NewReader("1\n2\n3\n4\n5\n6\n7\nlong\n9\n"))
	if sent != 7 || strings.Join(got, "") != "1234567" || !errors.Is(err, sarama.ErrMessageSizeTooLarge) || !strings.Contains(err.Error(), "line 8") {
		t.Errorf("sent %d, %q: %v", sent, got, err)
	}
}
