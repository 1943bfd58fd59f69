// Batchsink appends messages to a file in batches. A batch is committed only once
// it is on disk, so after a crash the file may repeat messages but lacks none.
//
//	go run ./examples/batchsink examples/consumer.properties orders orders.txt
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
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
	cfg, err := connector.LoadConfig(properties)
	if err != nil {
		return err
	}
	cfg.Logger = slog.Default()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()

	opts := runner.Options{Topics: []string{topic}, BatchSize: 1000}
	return runner.Batches(ctx, cfg, opts, func(_ context.Context, batch []stream.Message) error {
		var lines []byte
		for _, m := range batch {
			lines = append(append(lines, m.Value...), '\n')
		}
		if _, err := file.Write(lines); err != nil {
			return err
		}
		return file.Sync()
	})
}
