// Batchsink appends messages to a file in batches, and commits each batch only
// once it is on disk. After a crash the file may repeat messages but lacks none.
//
//	go run ./examples/batchsink examples/consumer.properties orders orders.txt
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: batchsink PROPERTIES TOPIC FILE")
	}
	if err := sink(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func sink(properties, topic, path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()

	cfg, err := connector.LoadConfig(properties)
	if err != nil {
		return err
	}
	if err := cfg.Set("auto.commit.enable", "false"); err != nil {
		return err
	}
	cfg.Logger = slog.Default()
	c, err := connector.Create(ctx, cfg)
	if err != nil {
		return err
	}
	streams, err := c.CreateMessageStreams(ctx, map[string]int{topic: 1})
	if err == nil {
		err = copyBatches(ctx, streams[topic][0], file)
	}
	return errors.Join(err, c.Shutdown(context.Background()))
}

// copyBatches runs until ctx ends. A rebalance waits for the batch in hand, so
// its commit comes before the partition moves.
func copyBatches(ctx context.Context, s *stream.KafkaStream, file *os.File) error {
	for {
		batch, err := s.NextBatch(ctx, 1000)
		switch {
		case errors.Is(err, context.Canceled):
			return nil
		case errors.Is(err, stream.ErrTimeout):
			continue
		case err != nil:
			return err
		}
		var lines []byte
		for _, m := range batch {
			lines = append(append(lines, m.Value...), '\n')
		}
		if _, err := file.Write(lines); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		if _, err := s.Commit(context.WithoutCancel(ctx)); err != nil {
			log.Printf("this batch may come again: %v", err)
		}
	}
}
