// Group is the classic high-level consumer: one goroutine for each stream, until
// the process is interrupted. Run it several times to see the group share a topic.
//
//	go run ./examples/group examples/consumer.properties orders
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/zkconsumer/zkconsumer/connector"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: group PROPERTIES TOPIC")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(properties, topic string) error {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	cfg, err := connector.LoadConfig(properties)
	if err != nil {
		return err
	}
	cfg.Logger = slog.Default()
	c, err := connector.Create(interrupted, cfg)
	if err != nil {
		return err
	}
	streams, err := c.CreateMessageStreams(interrupted, map[string]int{topic: 4})
	if err != nil {
		return errors.Join(err, c.Shutdown(context.Background()))
	}

	// Shutdown ends these loops, not a cancelled context. That way each finishes
	// its last message, and the next run repeats nothing.
	var readers sync.WaitGroup
	for _, s := range streams[topic] {
		readers.Go(func() {
			for m, err := range s.Messages(context.Background()) {
				if err != nil {
					log.Print(err)
					continue
				}
				fmt.Printf("%d\t%d\t%s\n", m.Partition, m.Offset, m.Value)
			}
		})
	}
	defer readers.Wait()

	<-interrupted.Done()
	return c.Shutdown(context.Background())
}
