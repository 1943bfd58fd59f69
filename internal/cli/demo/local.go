package demo

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
)

const localBrokers = 3

// local is a cluster in this process.
type local struct {
	zk    *fakezk.Server
	kafka *fakekafka.Cluster
}

func startLocal() (local, error) {
	zk, err := fakezk.Start()
	if err != nil {
		return local{}, err
	}
	kafka, err := fakekafka.Start(zk, localBrokers)
	if err != nil {
		zk.Close()
		return local{}, err
	}
	return local{zk, kafka}, nil
}

func (l local) close() {
	l.kafka.Close()
	l.zk.Close()
}

const invitation = `An in-memory cluster is running, with %[4]d messages in the topic demo.

  ZooKeeper  %[2]s
  brokers    %[3]s

Try these in another terminal:

  %[1]s topics --zookeeper %[2]s --list
  echo hello | %[1]s produce --zookeeper %[2]s --topic demo
  %[1]s consume --zookeeper %[2]s --topic demo --group try --from-beginning --max-messages 5
  %[1]s lag --zookeeper %[2]s --group try
  %[1]s groups --zookeeper %[2]s --list

Press Ctrl-C to stop it. Nothing is kept.
`

// Serve runs a cluster with a few messages in it until ctx ends. It prints
// commands to try, which begin with program.
func Serve(ctx context.Context, out io.Writer, program string) error {
	const messages = 2 * partitions
	cluster, err := startLocal()
	if err != nil {
		return err
	}
	defer cluster.close()
	t, err := createTopic(ctx, cluster.zk.Addr(), "demo")
	if err != nil {
		return err
	}
	err = t.produce(messages, newLedger())
	t.close()
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(out, invitation, program, cluster.zk.Addr(), strings.Join(cluster.kafka.Addrs(), ","), messages); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
