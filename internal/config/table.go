package config

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// scope is the membership under which a property has an effect.
type scope int

const (
	always scope = iota
	zookeeperOnly
	kafkaOnly
)

// property is one row of the table.
type property struct {
	name  string
	scope scope
	// def is the default, kafkaDef the one under group.membership=kafka if that
	// differs, and inherits an earlier property whose value is the default.
	def, kafkaDef, inherits string
	// replaces is the earlier property of which this is the modern name.
	replaces string
	secret   bool
	set      setter
}

// draft is Settings under construction, with the values that only feed others.
type draft struct {
	Settings
	syncTime           time.Duration
	responseBytes      int
	csvEnabled         bool
	reporters          string
	skippedAssignors   []string
	zkTLSEnabled       bool
	serializerEncoding string
}

const hiddenValue = "[hidden]"

// show returns what may be printed of a value.
func (p *property) show(value string) string {
	if value != "" && (p.secret || holdsSecret.MatchString(value)) {
		return hiddenValue
	}
	return value
}

// apply stores a value, or says what is wrong with it.
func (p *property) apply(d *draft, value string) error {
	if err := p.set(d, value); err != nil {
		return p.refuse(value, err)
	}
	return nil
}

func (p *property) refuse(value string, reason error) error {
	if p.show(value) != value {
		if p.secret {
			return fmt.Errorf("invalid value: %w", reason)
		}
		// The reason may quote a part of the value.
		return fmt.Errorf("invalid value, not shown because it seems to hold a secret; check for a stray %s at the end of the line", `\`)
	}
	return fmt.Errorf("invalid value %.120q: %w%s", value, reason, habit(value))
}

var table = slices.Concat(groupProperties, fetchProperties, offsetProperties, modernProperties, otherProperties, securityProperties)

var byName = func() map[string]*property {
	m := make(map[string]*property, len(table))
	for i := range table {
		m[table[i].name] = &table[i]
	}
	return m
}()

var groupProperties = []property{
	{name: "group.id", set: setGroupID},
	{name: "client.id", inherits: "group.id", set: text(func(d *draft) *string { return &d.ClientID })},
	{name: "consumer.id", scope: zookeeperOnly, set: setConsumerID},
	{name: "group.membership", def: "zookeeper", kafkaDef: "kafka", set: store(func(d *draft) *bool { return &d.KafkaMembership })},
	{name: "zookeeper.connect", scope: zookeeperOnly, set: setConnect},
	{name: "zookeeper.session.timeout.ms", scope: zookeeperOnly, def: "6000", set: millis(1, func(d *draft) *time.Duration { return &d.ZKSessionTimeout })},
	{name: "zookeeper.connection.timeout.ms", scope: zookeeperOnly, inherits: "zookeeper.session.timeout.ms", set: millis(1, func(d *draft) *time.Duration { return &d.ZKConnectTimeout })},
	{name: "zookeeper.sync.time.ms", scope: zookeeperOnly, def: "2000", set: millis(0, func(d *draft) *time.Duration { return &d.syncTime })},
	{name: "rebalance.backoff.ms", scope: zookeeperOnly, inherits: "zookeeper.sync.time.ms", set: millis(0, func(d *draft) *time.Duration { return &d.RebalanceBackoff })},
	{name: "rebalance.max.retries", scope: zookeeperOnly, def: "4", set: integer(0, func(d *draft) *int { return &d.RebalanceMaxRetries })},
	{name: "rebalance.release.timeout.ms", def: "10000", set: millis(0, func(d *draft) *time.Duration { return &d.ReleaseTimeout })},
	{name: "handler.stuck.timeout.ms", def: "0", set: millis(0, func(d *draft) *time.Duration { return &d.StuckTimeout })},
	{name: "partition.assignment.strategy", def: "range", set: setAssignors},
	{name: "partition.assignment.dialect", scope: zookeeperOnly, def: "0.8", set: setDialect},
	{name: "exclude.internal.topics", def: "true", set: boolean(func(d *draft) *bool { return &d.ExcludeInternal })},
}

var fetchProperties = []property{
	{name: "broker.version", def: "auto", set: setBrokerVersion},
	{name: "broker.listener.name", scope: zookeeperOnly, set: text(func(d *draft) *string { return &d.Listener })},
	{name: "client.rack", set: text(func(d *draft) *string { return &d.Rack })},
	{name: "socket.timeout.ms", def: "30000", set: millis(1, socketTimeout)},
	{name: "socket.receive.buffer.bytes", def: "65536", set: integer(-1, receiveBuffer)},
	{name: "fetch.message.max.bytes", def: "1048576", set: integer(1, partitionBytes)},
	{name: "fetch.max.bytes", def: "52428800", set: integer(1, func(d *draft) *int { return &d.responseBytes })},
	{name: "fetch.min.bytes", def: "1", set: integer(0, func(d *draft) *int { return &d.FetchMinBytes })},
	{name: "fetch.wait.max.ms", def: "100", kafkaDef: "500", set: millis(0, fetchWait)},
	{name: "fetch.decompressed.max.bytes", def: "67108864", set: integer(1, func(d *draft) *int { return &d.MaxDecompressedBytes })},
	{name: "message.buffers", def: "own", set: choice(func(d *draft) *buffers { return &d.buffers },
		option[buffers]{"own", ownBuffers}, option[buffers]{"borrowed", borrowedBuffers}, option[buffers]{"poisoned", poisonedBuffers})},
	{name: "num.consumer.fetchers", def: "1", set: integer(1, func(d *draft) *int { return &d.Fetchers })},
	{name: "queued.max.message.chunks", def: "2", set: integer(1, func(d *draft) *int { return &d.QueuedChunks })},
	{name: "refresh.leader.backoff.ms", def: "200", set: millis(0, func(d *draft) *time.Duration { return &d.RefreshLeaderBackoff })},
	{name: "isolation.level", def: "read_uncommitted", set: anyCase(choice(func(d *draft) *bool { return &d.ReadCommitted },
		option[bool]{"read_uncommitted", false}, option[bool]{"read_committed", true}))},
	{name: "consumer.timeout.ms", def: "-1", set: millis(math.MinInt32, func(d *draft) *time.Duration { return &d.ConsumerTimeout })},
	{name: "max.poll.records", def: "500", set: integer(1, func(d *draft) *int { return &d.MaxPollRecords })},
}

var offsetProperties = []property{
	{name: "ack.mode", def: "next", set: choice(func(d *draft) *AckMode { return &d.AckMode },
		option[AckMode]{"next", AckNext}, option[AckMode]{"manual", AckManual}, option[AckMode]{"delivery", AckDelivery})},
	{name: "ack.max.pending", def: "10000", set: integer(1, func(d *draft) *int { return &d.AckMaxPending })},
	{name: "auto.commit.enable", def: "true", set: boolean(autoCommit)},
	{name: "auto.commit.interval.ms", def: "60000", kafkaDef: "5000", set: millis(0, func(d *draft) *time.Duration { return &d.AutoCommitInterval })},
	{name: "auto.offset.reset", def: "largest", kafkaDef: "latest", set: setReset},
	{name: "offsets.storage", def: "zookeeper", kafkaDef: "kafka", set: store(func(d *draft) *bool { return &d.KafkaOffsets })},
	{name: "dual.commit.enabled", scope: zookeeperOnly, def: "true", set: boolean(func(d *draft) *bool { return &d.DualCommit })},
	{name: "offsets.channel.backoff.ms", def: "1000", set: millis(0, func(d *draft) *time.Duration { return &d.OffsetsBackoff })},
	{name: "offsets.channel.socket.timeout.ms", def: "10000", set: millis(1, func(d *draft) *time.Duration { return &d.OffsetsTimeout })},
	{name: "offsets.commit.max.retries", def: "5", set: integer(0, func(d *draft) *int { return &d.OffsetsCommitRetries })},
}

var modernProperties = []property{
	{name: "bootstrap.servers", scope: kafkaOnly, set: setBootstrap},
	{name: "group.instance.id", scope: kafkaOnly, set: setInstanceID},
	{name: "session.timeout.ms", scope: kafkaOnly, def: "45000", set: millis(1, func(d *draft) *time.Duration { return &d.SessionTimeout })},
	{name: "heartbeat.interval.ms", scope: kafkaOnly, def: "3000", set: millis(1, func(d *draft) *time.Duration { return &d.HeartbeatInterval })},
	{name: "max.poll.interval.ms", scope: kafkaOnly, def: "300000", set: millis(1, func(d *draft) *time.Duration { return &d.RebalanceTimeout })},
	{name: "metadata.max.age.ms", scope: kafkaOnly, def: "5000", set: millis(1, func(d *draft) *time.Duration { return &d.MetadataMaxAge })},
	{name: "enable.auto.commit", scope: kafkaOnly, replaces: "auto.commit.enable", set: boolean(autoCommit)},
	{name: "max.partition.fetch.bytes", scope: kafkaOnly, replaces: "fetch.message.max.bytes", set: integer(1, partitionBytes)},
	{name: "fetch.max.wait.ms", scope: kafkaOnly, replaces: "fetch.wait.max.ms", set: millis(0, fetchWait)},
	{name: "request.timeout.ms", scope: kafkaOnly, replaces: "socket.timeout.ms", set: millis(1, socketTimeout)},
	{name: "receive.buffer.bytes", scope: kafkaOnly, replaces: "socket.receive.buffer.bytes", set: integer(-1, receiveBuffer)},
}

var otherProperties = []property{
	{name: providersKey, set: literal},
	{name: "kafka.metrics.reporters", set: text(func(d *draft) *string { return &d.reporters })},
	{name: "kafka.metrics.polling.interval.secs", def: "10", set: duration(time.Second, 1, func(d *draft) *time.Duration { return &d.CSVInterval })},
	{name: "kafka.csv.metrics.reporter.enabled", def: "false", set: boolean(func(d *draft) *bool { return &d.csvEnabled })},
	{name: "kafka.csv.metrics.dir", def: "kafka_metrics", set: text(func(d *draft) *string { return &d.CSVDir })},
	{name: "serializer.encoding", def: "UTF8", set: text(func(d *draft) *string { return &d.serializerEncoding })},
}

// store accepts zookeeper as false and kafka as true.
func store(field func(*draft) *bool) setter {
	return anyCase(choice(field, option[bool]{"zookeeper", false}, option[bool]{"kafka", true}))
}

// Fields that have an old and a modern name.
func autoCommit(d *draft) *bool             { return &d.AutoCommit }
func partitionBytes(d *draft) *int          { return &d.FetchPartitionBytes }
func fetchWait(d *draft) *time.Duration     { return &d.FetchWait }
func socketTimeout(d *draft) *time.Duration { return &d.SocketTimeout }
func receiveBuffer(d *draft) *int           { return &d.ReceiveBuffer }
