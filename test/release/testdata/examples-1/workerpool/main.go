// Workerpool reads one stream and spreads its messages over workers, which
// finish in any order. With ack.mode=manual no commit passes a message that a
// worker has yet to ack.
//
//	go run ./examples/workerpool examples/consumer.properties orders
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: workerpool PROPERTIES TOPIC")
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(properties, topic string) error {
	cfg, err := connector.LoadConfig(properties)
	if err != nil {
		return err
	}
	if err := cfg.Set("ack.mode", "manual"); err != nil {
		return err
	}
	cfg.Logger = slog.Default()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := connector.Create(ctx, cfg)
	if err != nil {
		return err
	}
	streams, err := c.CreateMessageStreams(ctx, map[string]int{topic: 1})
	if err == nil {
		dispatch(ctx, streams[topic][0])
	}
	return errors.Join(err, c.Shutdown(context.Background()))
}

// dispatch returns when ctx has ended and the workers have finished.
func dispatch(ctx context.Context, s *stream.KafkaStream) {
	jobs := make(chan stream.Message, 64)
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for m := range jobs {
				work(m)
			}
		})
	}
	for m, err := range s.Messages(ctx) {
		if err == nil {
			jobs <- m
		} else if ctx.Err() == nil {
			log.Print(err)
		}
	}
	close(jobs)
	workers.Wait()
}

func work(m stream.Message) {
	if m.Context().Err() != nil {
		return // the partition has gone to another member, which gets this message too
	}
	fmt.Printf("%x\t%s\n", sha256.Sum256(m.Value), m.Value)
	if err := m.Ack(); err != nil {
		log.Print(err)
	}
}
