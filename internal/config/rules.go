package config

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// Rules that span several properties.

var (
	legalID      = regexp.MustCompile(`^[a-zA-Z0-9._-]*$`)
	errIllegalID = errors.New("want only ASCII letters, digits, '.', '_' and '-'")
)

func (r *resolver) checkRequired(needGroup bool) {
	switch {
	case r.modern:
		r.require("bootstrap.servers", "required under group.membership=kafka, as host:port,...")
	case r.has("group.membership"):
		r.require("zookeeper.connect", "required, as host:port,...[/chroot]")
	default:
		r.require("zookeeper.connect", "required, as host:port,...[/chroot] (or bootstrap.servers, for a group without ZooKeeper)")
	}
	if needGroup {
		r.require("group.id", "required")
	}
}

func (r *resolver) require(key, message string) {
	if !r.has(key) {
		r.fail(key, "%s%s", message, r.standIn(key))
	}
}

func (r *resolver) checkGroup() {
	for _, key := range []string{"group.id", "client.id"} {
		value := r.raw(key)
		switch {
		case r.refused[key]:
		case !r.modern && !legalID.MatchString(value):
			r.fail(key, "%v", byName[key].refuse(value, errIllegalID))
		case !r.modern && key == "group.id" && (value == "." || value == ".."):
			r.fail(key, "%q cannot name a ZooKeeper node", value)
		case habit(value) != "":
			r.warn(Risky, key, "taken literally%s", habit(value))
		}
	}
	if hint := habit(r.ConsumerID); hint != "" {
		r.warn(Risky, "consumer.id", "taken literally%s", hint)
	}
	r.ClientID = cmp.Or(r.ClientID, r.GroupID, "zkconsumer")

	r.checkAssignors()
	if r.modern {
		r.checkCoordinatorTimes()
		return
	}
	if strings.Contains(r.raw("partition.assignment.strategy"), "Assignor") && !r.refused["partition.assignment.strategy"] {
		r.warn(Risky, "partition.assignment.strategy", "read as %v, but JVM members of a ZooKeeper group do not know class names; write %[1]v", r.Strategy)
	}
	if r.ZKSessionTimeout < 2*time.Second {
		r.warn(Risky, "zookeeper.session.timeout.ms", "a short pause ends so short a session; the server may also raise it, by default to two ticks")
	}
	if patience := r.RebalanceBackoff.Seconds() * float64(r.RebalanceMaxRetries-1); patience < 1 {
		key := r.firstGiven("rebalance.backoff.ms", "zookeeper.sync.time.ms", "rebalance.max.retries")
		r.warn(Risky, key, "JVM members with these settings give up a rebalance within a second (this consumer keeps trying); raise rebalance.backoff.ms or rebalance.max.retries")
	}
}

func (r *resolver) checkAssignors() {
	const key = "partition.assignment.strategy"
	if len(r.skippedAssignors) > 0 {
		r.warn(Risky, key, "only %s is offered to the group, not %s", either(r.Assignors), either(r.skippedAssignors))
	}
	r.Strategy = assign.Range
	if i := slices.IndexFunc(r.Assignors, func(name string) bool { return name == "range" || name == "roundrobin" }); i >= 0 {
		r.Strategy = assign.Strategy(r.Assignors[i])
	} else if !r.modern && slices.Equal(r.Assignors, []string{"cooperative-sticky"}) {
		// Rebalances are cooperative only if this is the whole list, so a switched group needs it to be.
		r.warn(Risky, key, "cooperative-sticky serves after a switch; in ZooKeeper this member uses range, and so must all others")
	} else if !r.modern {
		r.fail(key, "want range or roundrobin in the list, because a ZooKeeper group has no other; the rest serve after a switch")
	}
}

func (r *resolver) checkCoordinatorTimes() {
	r.SessionTimeoutSet = r.has("session.timeout.ms")
	if r.HeartbeatInterval >= r.SessionTimeout {
		r.fail(r.firstGiven("heartbeat.interval.ms", "session.timeout.ms"), "heartbeat.interval.ms (%d) must be below session.timeout.ms (%d)",
			r.HeartbeatInterval.Milliseconds(), r.SessionTimeout.Milliseconds())
	}
	if r.has("rebalance.release.timeout.ms") && r.ReleaseTimeout >= r.RebalanceTimeout {
		r.warn(Risky, "rebalance.release.timeout.ms", "the coordinator waits no longer than max.poll.interval.ms (%d)", r.RebalanceTimeout.Milliseconds())
	}
}

func (r *resolver) checkFetching() {
	r.QueueSizeSet = r.has("queued.max.message.chunks")
	r.fetchWaitSet = r.has(r.nameInUse("fetch.wait.max.ms"))
	if r.has("metadata.max.age.ms") { // its default is for finding new topics
		r.leadersMaxAge = r.MetadataMaxAge
	}
	r.ReceiveBuffer = max(r.ReceiveBuffer, 0)
	if pinned, err := broker.ParseVersion(r.BrokerVersion); err == nil && r.ReadCommitted && !pinned.HasTransactions() {
		r.fail("isolation.level", "read_committed needs broker.version 0.11 or later, or auto: asked in the protocol of %s, a later broker hands out aborted messages too", r.BrokerVersion)
	}
	timeout, wait := r.nameInUse("socket.timeout.ms"), r.nameInUse("fetch.wait.max.ms")
	if r.SocketTimeout < r.FetchWait && !r.refused[timeout] && !r.refused[wait] {
		r.fail(r.firstGiven(timeout, wait), "%s (%d) must be at least %s (%d)", timeout, r.SocketTimeout.Milliseconds(), wait, r.FetchWait.Milliseconds())
	}
	size := r.nameInUse("fetch.message.max.bytes")
	if r.FetchMinBytes > r.FetchPartitionBytes {
		r.warn(Risky, "fetch.min.bytes", "above %s (%d), so a fetch may wait the whole of %s although messages are ready", size, r.FetchPartitionBytes, wait)
	}
	if r.FetchWait == 0 || r.FetchMinBytes == 0 {
		key := wait
		if r.FetchMinBytes == 0 {
			key = "fetch.min.bytes"
		}
		r.warn(Risky, key, "with 0, brokers answer at once and an idle consumer keeps them busy")
	}
	if r.has("fetch.max.bytes") {
		r.warn(Ignored, "fetch.max.bytes", "ignored: the queues bound a response; see queued.max.message.chunks and %s", size)
	}
	if encoding := strings.ToUpper(r.serializerEncoding); encoding != "UTF8" && encoding != "UTF-8" {
		r.warn(Ignored, "serializer.encoding", "ignored: strings are not transcoded; pass a decoder of your own to stream.Decode")
	}
}

func (r *resolver) checkOffsets() {
	if r.modern && !r.KafkaOffsets {
		r.fail("offsets.storage", "must be kafka under group.membership=kafka; move the offsets first, then change or remove this property")
	}
	if !r.modern && !r.KafkaOffsets && r.DualCommit && r.has("dual.commit.enabled") {
		r.warn(Ignored, "dual.commit.enabled", "has no effect unless offsets.storage=kafka")
	}
	r.DualCommit = r.DualCommit && r.KafkaOffsets && !r.modern
	if r.AutoCommit && r.AutoCommitInterval == 0 {
		r.fail("auto.commit.interval.ms", "must be at least 1 while auto-commit is on")
	}
}

// checkReporters turns the CSV reporter on as the JVM does, except that its
// class need not be listed.
func (r *resolver) checkReporters() {
	for class := range strings.SplitSeq(r.reporters, ",") {
		if class = strings.TrimSpace(class); class != "" && class != "kafka.metrics.KafkaCSVMetricsReporter" {
			r.warn(Ignored, "kafka.metrics.reporters", "only kafka.metrics.KafkaCSVMetricsReporter is built in; attach other reporters to Config.Metrics")
			break
		}
	}
	if !r.csvEnabled {
		r.CSVDir = ""
	} else if r.CSVDir == "" {
		r.fail("kafka.csv.metrics.dir", "must name a directory while the CSV reporter is enabled")
	}
}

// firstGiven picks the key to blame for a conflict between keys.
func (r *resolver) firstGiven(keys ...string) string {
	for _, key := range keys {
		if r.has(key) {
			return key
		}
	}
	return keys[0]
}
