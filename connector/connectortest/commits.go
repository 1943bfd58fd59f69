package connectortest

import (
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

// commitLog follows the offsets that are written to both stores, and fails
// those that it is told to. The servers call it while they are locked, so it
// never calls them while it is.
type commitLog struct {
	mu       sync.Mutex
	clock    int64            // counts the writes
	last     map[string]write // by the offset's path in ZooKeeper, whichever store has it
	born     map[string]int64 // when each topic was last created again
	failures map[string]int   // still to come, by group
}

type write struct {
	at      int64
	toKafka bool
}

func newCommitLog() *commitLog {
	return &commitLog{last: map[string]write{}, born: map[string]int64{}, failures: map[string]int{}}
}

func (l *commitLog) watch(zk *fakezk.Server, kafka *fakekafka.Cluster) {
	zk.Audit(func(change fakezk.Change) {
		if _, ok := groupOfOffset(change.Path); ok && change.Kind != fakezk.Deleted {
			l.note(change.Path, false)
		}
	})
	zk.RefuseWrites(func(path string) bool {
		group, ok := groupOfOffset(path)
		return ok && l.fails(group)
	})
	kafka.Inject(fakekafka.Fault{Err: kerr.UnknownServerError, When: func(req kmsg.Request) bool {
		commit, ok := req.(*kmsg.OffsetCommitRequest)
		return ok && l.fails(commit.Group)
	}})
}

// groupOfOffset takes a path of the form /consumers/GROUP/offsets/TOPIC/PARTITION.
func groupOfOffset(path string) (group string, ok bool) {
	parts := strings.Split(path, "/")
	if len(parts) != 6 || !strings.HasPrefix(path, znodes.Group(parts[2]).Offsets()+"/") {
		return "", false
	}
	return parts[2], true
}

// noteKafka passes over a commit that has no offset, as a rollback leaves some.
func (l *commitLog) noteKafka(commit fakekafka.Commit) {
	if commit.Offset.Offset >= 0 {
		l.note(znodes.Group(commit.Group).Offset(commit.Partition), true)
	}
}

func (l *commitLog) note(path string, toKafka bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clock++
	l.last[path] = write{l.clock, toKafka}
}

func (l *commitLog) noteNewLife(topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.born[topic] = l.clock
}

// inKafka reports whether an offset was last written to Kafka.
func (l *commitLog) inKafka(group string, tp stream.TopicPartition) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last[znodes.Group(group).Offset(tp)].toKafka
}

// current reports whether an offset was written in the topic's present life.
func (l *commitLog) current(group string, tp stream.TopicPartition) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last[znodes.Group(group).Offset(tp)].at > l.born[tp.Topic]
}

func (l *commitLog) failNext(group string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures[group]++
}

// fails uses up one of a group's failures, if it has any to come.
func (l *commitLog) fails(group string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failures[group] == 0 {
		return false
	}
	l.failures[group]--
	return true
}
