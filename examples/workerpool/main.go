// Workerpool hashes messages on 64 workers, however few the partitions. Messages
// with the same key keep their order, and no commit passes one that is not done.
//
//	go run ./examples/workerpool examples/consumer.properties orders
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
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
	if len(os.Args) != 3 {
		log.Fatal("usage: workerpool PROPERTIES TOPIC")
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(properties, topic string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := connector.LoadConfig(properties)
	if err != nil {
		return err
	}
	cfg.Logger = slog.Default()
	return runner.Each(ctx, cfg, runner.Options{Topics: []string{topic}, Workers: 64}, hash)
}

func hash(_ context.Context, m stream.Message) error {
	_, err := fmt.Printf("%x\t%s\n", sha256.Sum256(m.Value), m.Value)
	return err
}
