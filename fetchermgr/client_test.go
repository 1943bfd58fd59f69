package fetchermgr_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/fetchermgr"
	"github.com/zkconsumer/zkconsumer/stream"
)

var orders = stream.TopicPartition{Topic: "orders"}

// Print the last two messages of a partition.
func Example() {
	cluster, err := connectortest.Start()
	if err != nil {
		log.Print(err)
		return
	}
	defer cluster.Close()
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, "apples", "pears", "plums")

	ctx := context.Background()
	client, err := fetchermgr.Open(ctx, connector.NewConfig(cluster.ZooKeeperAddr(), ""))
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
	partition := stream.TopicPartition{Topic: "orders", Partition: 0}
	first, end, err := client.Bounds(ctx, partition)
	if err != nil {
		log.Print(err)
		return
	}
	for m, err := range client.Read(ctx, partition, max(first, end-2), end) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(m.Offset, string(m.Value))
	}
	// Output:
	// 1 pears
	// 2 plums
}

// withClient runs test in virtual time, on a partition that holds a to e.
func withClient(t *testing.T, test func(*testing.T, *connectortest.Cluster, *fetchermgr.Client)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := connectortest.New(t, connectortest.InMemory())
		cluster.CreateTopic("orders", 1)
		cluster.Produce("orders", 0, "a", "b", "c", "d", "e")
		client, err := fetchermgr.Open(t.Context(), cluster.Config("unused"))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		test(t, cluster, client)
	})
}

func read(ctx context.Context, client *fetchermgr.Client, from, until int64) (values string, err error) {
	for m, err := range client.Read(ctx, orders, from, until) {
		if err != nil {
			return values, err
		}
		values += string(m.Value)
	}
	return values, nil
}

func TestReadsARangeAndWaitsForItsEnd(t *testing.T) {
	withClient(t, func(t *testing.T, cluster *connectortest.Cluster, client *fetchermgr.Client) {
		time.AfterFunc(time.Minute, func() { cluster.Produce("orders", 0, "f", "g") })
		for _, c := range []struct {
			from, until int64
			want        string
		}{{1, 3, "bc"}, {2, 2, ""}, {4, 6, "ef"}} {
			if got, err := read(t.Context(), client, c.from, c.until); got != c.want || err != nil {
				t.Errorf("from %d to %d: got %q, %v; want %q", c.from, c.until, got, err, c.want)
			}
		}
		if members := cluster.Members("unused"); len(members) > 0 {
			t.Errorf("it joined a group: %v", members)
		}
	})
}

func TestFindsPartitionsAndTimes(t *testing.T) {
	withClient(t, func(t *testing.T, cluster *connectortest.Cluster, client *fetchermgr.Client) {
		later := time.Now().Add(time.Hour)
		cluster.ProduceMessage(stream.Message{Topic: "orders", Value: []byte("f"), Timestamp: later})
		for at, want := range map[time.Time]int64{{}: 0, later: 5, later.Add(time.Second): 6} {
			if got, err := client.OffsetAt(t.Context(), orders, at); got != want || err != nil {
				t.Errorf("at %v: got %d, %v; want %d", at, got, err, want)
			}
		}
		if got, err := client.Partitions(t.Context(), "orders"); !slices.Equal(got, []stream.TopicPartition{orders}) || err != nil {
			t.Errorf("got %v, %v", got, err)
		}
		if _, err := client.Partitions(t.Context(), "typo"); err == nil || !strings.Contains(err.Error(), "typo") {
			t.Errorf("a missing topic gave %v", err)
		}
	})
}

func TestNothingIsSkipped(t *testing.T) {
	withClient(t, func(t *testing.T, cluster *connectortest.Cluster, client *fetchermgr.Client) {
		cluster.TruncateBefore("orders", 0, 1)
		cluster.CorruptMessage("orders", 0, 3)
		for _, c := range []struct {
			from, failsAt int64
			want          string
			cause         error
		}{{0, 0, "", fetchermgr.ErrOutOfRange}, {9, 9, "", fetchermgr.ErrOutOfRange}, {1, 3, "bc", stream.ErrCorrupt}} {
			got, err := read(t.Context(), client, c.from, fetchermgr.NoEnd)
			if e, ok := errors.AsType[*stream.Error](err); !ok || e.Offset != c.failsAt || !errors.Is(err, c.cause) || got != c.want {
				t.Errorf("from %d: got %q, %v", c.from, got, err)
			}
		}
	})
}

func TestReadEndsWithItsContextOrTheClient(t *testing.T) {
	withClient(t, func(t *testing.T, _ *connectortest.Cluster, client *fetchermgr.Client) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if got, err := read(ctx, client, 3, fetchermgr.NoEnd); got != "de" || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %q, %v", got, err)
		}
		time.AfterFunc(time.Minute, client.Close)
		if _, err := read(t.Context(), client, 5, fetchermgr.NoEnd); !errors.Is(err, stream.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}
