package config

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// The smallest valid files; a test's own lines begin at 3.
const (
	classic = "zookeeper.connect=zk1:2181\ngroup.id=billing\n"
	modern  = "bootstrap.servers=b1:9092\ngroup.id=billing\n"
)

func parse(t *testing.T, text string) Props {
	t.Helper()
	p, err := Read(strings.NewReader(text), "c.properties", "")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func mustResolve(t *testing.T, text string) (Settings, []Warning) {
	t.Helper()
	s, warnings, err := Resolve(parse(t, text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return s, warnings
}

// public drops the hidden fields, because functions are never equal.
func public(s Settings) Settings {
	s.sasl, s.zkDigest, s.brokerTLS, s.zkTLS = nil, nil, nil, nil
	return s
}

func defaults() Settings {
	return Settings{
		GroupID: "billing", ClientID: "billing", Assignors: []string{"range"}, Strategy: assign.Range, Dialect: assign.Dialect08, ExcludeInternal: true,
		RebalanceBackoff: 2 * time.Second, RebalanceMaxRetries: 4, ReleaseTimeout: 10 * time.Second,
		SessionTimeout: 45 * time.Second, HeartbeatInterval: 3 * time.Second, RebalanceTimeout: 5 * time.Minute, MetadataMaxAge: 5 * time.Second,
		ZKConnect: "zk1:2181", ZKSessionTimeout: 6 * time.Second, ZKConnectTimeout: 6 * time.Second,
		SocketTimeout: 30 * time.Second, ReceiveBuffer: 64 << 10,
		FetchPartitionBytes: 1 << 20, FetchMinBytes: 1, FetchWait: 100 * time.Millisecond, MaxDecompressedBytes: 64 << 20,
		Fetchers: 1, QueuedChunks: 2, RefreshLeaderBackoff: 200 * time.Millisecond,
		ConsumerTimeout: -time.Millisecond, MaxPollRecords: 500, AckMaxPending: 10000,
		AutoCommit: true, AutoCommitInterval: time.Minute, ResetTo: kafka.Latest,
		OffsetsBackoff: time.Second, OffsetsTimeout: 10 * time.Second, OffsetsCommitRetries: 5,
		CSVInterval: 10 * time.Second, SecurityProtocol: "PLAINTEXT",
	}
}

func becomeModern(s *Settings) {
	s.KafkaMembership, s.KafkaOffsets, s.ZKConnect, s.BootstrapServers = true, true, "", []string{"b1:9092"}
	s.FetchWait, s.AutoCommitInterval = 500*time.Millisecond, 5*time.Second
}

// Each case states every field that differs from the defaults, and the one
// warning that it earns, if any.
func TestResolve(t *testing.T) {
	const ms = time.Millisecond
	same := func(*Settings) {}
	for _, tc := range []struct {
		base, lines string
		change      func(*Settings)
		warning     string
	}{
		{classic, "", same, ""},
		{modern, "", same, ""},
		{classic, "client.id : web \t\r\nconsumer.id host-1\r\nauto.commit.enable=FALSE", func(s *Settings) { s.ClientID, s.ConsumerID, s.AutoCommit = "web", "host-1", false }, ""},
		{classic, "zookeeper.session.timeout.ms=9000\nzookeeper.sync.time.ms=30000", func(s *Settings) {
			s.ZKSessionTimeout, s.ZKConnectTimeout, s.RebalanceBackoff = 9000*ms, 9000*ms, 30000*ms
		}, ""},
		{classic, "auto.offset.reset=earliest", func(s *Settings) { s.ResetTo = kafka.Earliest }, ""},
		{classic, "auto.offset.reset=smallest\nack.mode=manual", func(s *Settings) { s.ResetTo, s.AckMode = kafka.Earliest, AckManual }, ""},
		{classic, "offsets.storage=Kafka", func(s *Settings) { s.KafkaOffsets, s.DualCommit = true, true }, ""},
		{classic, "offsets.storage=kafka\ndual.commit.enabled=false", func(s *Settings) { s.KafkaOffsets = true }, ""},
		{classic, "partition.assignment.strategy=roundrobin\npartition.assignment.dialect=1.0", func(s *Settings) {
			s.Assignors, s.Strategy, s.Dialect = []string{"roundrobin"}, assign.RoundRobin, assign.Dialect10
		}, ""},
		{classic, "broker.version=0.11\nisolation.level=read_committed", func(s *Settings) { s.BrokerVersion, s.ReadCommitted = "0.11", true }, ""},
		{classic, "kafka.csv.metrics.reporter.enabled=true\nkafka.metrics.reporters=kafka.metrics.KafkaCSVMetricsReporter", func(s *Settings) { s.CSVDir = "kafka_metrics" }, ""},
		{"group.id=billing\n", "zookeeper.connect=zk1, zk2:2182/kafka/", func(s *Settings) { s.ZKConnect = "zk1, zk2:2182/kafka/" }, ""},

		{modern, "enable.auto.commit=false\nmax.partition.fetch.bytes=7\nfetch.max.wait.ms=8\nrequest.timeout.ms=9\nreceive.buffer.bytes=-1", func(s *Settings) {
			s.AutoCommit, s.FetchPartitionBytes, s.FetchWait, s.SocketTimeout, s.ReceiveBuffer = false, 7, 8*ms, 9*ms, 0
			s.fetchWaitSet = true
		}, ""},
		{modern, "session.timeout.ms=6\nheartbeat.interval.ms=5\nmax.poll.interval.ms=7\nmax.poll.records=8\nmetadata.max.age.ms=9", func(s *Settings) {
			s.SessionTimeoutSet, s.leadersMaxAge = true, 9*ms
			s.SessionTimeout, s.HeartbeatInterval, s.RebalanceTimeout, s.MaxPollRecords, s.MetadataMaxAge = 6*ms, 5*ms, 7*ms, 8, 9*ms
		}, ""},
		{modern, "auto.commit.enable=false\nclient.id=my app", func(s *Settings) { s.AutoCommit, s.ClientID = false, "my app" }, ""},
		{modern, "auto.commit.enable=false\nenable.auto.commit=true", same, "ignored c.properties:3: auto.commit.enable: ignored, because enable.auto.commit is set too"},
		{modern, "bootstrap.servers=PLAINTEXT://b2:1, [::1]:2,", func(s *Settings) { s.BootstrapServers = []string{"b2:1", "[::1]:2"} }, "risky c.properties:3: bootstrap.servers: overrides a different value on line 1"},
		{modern, "zookeeper.connect=zk1\ngroup.membership=kafka", same, "ignored c.properties:3: zookeeper.connect: ignored under group.membership=kafka; offsets stored in ZooKeeper are not read"},
		{modern, "partition.assignment.strategy=" + assignorPackage + "CooperativeStickyAssignor," + assignorPackage + "RoundRobinAssignor",
			func(s *Settings) {
				s.Assignors, s.Strategy = []string{"cooperative-sticky", "roundrobin"}, assign.RoundRobin
			}, ""},
		{modern, "partition.assignment.strategy=com.example.Mine,sticky", func(s *Settings) { s.Assignors = []string{"sticky"} }, "only sticky is offered"},
		{classic, "partition.assignment.strategy=cooperative-sticky", func(s *Settings) { s.Assignors = []string{"cooperative-sticky"} }, "in ZooKeeper this member uses range"},
		{modern, "group.instance.id=web-1\nclient.rack=a\nhandler.stuck.timeout.ms=5", func(s *Settings) { s.InstanceID, s.Rack, s.StuckTimeout = "web-1", "a", 5*ms }, ""},
		{classic, "queued.max.message.chunks=2\nauto.offset.reset=none", func(s *Settings) { s.QueueSizeSet, s.ResetTo = true, 0 }, ""},
		{modern, "auto.offset.reset=by_duration:P1DT2H3M4.5S", func(s *Settings) { s.ResetTo, s.ResetAge = kafka.Earliest, 26*time.Hour+184500*ms }, ""},
		{modern, "auto.offset.reset=by_duration:PT0S", same, ""},

		{classic, "enable.auto.commit=false", same, "ignored c.properties:3: enable.auto.commit: ignored, because this group uses ZooKeeper: AUTO-COMMIT IS STILL ON"},
		{classic, "bootstrap.servers=nonsense", same, "it applies under group.membership=kafka"},
		{classic, "session.timeout.ms=1", same, "set zookeeper.session.timeout.ms"},
		{classic, "max.partition.fetch.bytes=1", same, "set fetch.message.max.bytes"},
		{classic, "partition.assignment.strategy=" + assignorPackage + "RangeAssignor", same, "do not know class names; write range"},
		{classic, "autocommit.enable=false", same, "obsolete c.properties:3: autocommit.enable: ignored: this is Kafka 0.7's name for auto.commit.enable"},
		{classic, "conusmer.id=x", same, "misspelt c.properties:3: conusmer.id: ignored: did you mean consumer.id?"},
		{classic, "zookeeper.connectiontimeout.ms=1", same, "did you mean zookeeper.connection.timeout.ms?"},
		{classic, "zk.session.timeout.ms=1", same, "did you mean zookeeper.session.timeout.ms?"},
		{classic, "AUTO_COMMIT_ENABLED=false", same, "did you mean auto.commit.enable?"},
		{classic, "client.id\u00a0=x", same, `"client.id\u00a0": ignored: did you mean client.id?`},
		{classic, "serializer.class=kafka.serializer.StringEncoder", same, "unknown c.properties:3: serializer.class: ignored: it is a producer's"},
		{modern, "retry.backoff.ms=5", same, "unneeded c.properties:3: retry.backoff.ms: ignored: the pause"},
		{modern, "group.protocol=CLASSIC", same, "unneeded c.properties:3: group.protocol"},
		{modern, "group.protocol=consumer", same, "ignored c.properties:3: group.protocol"},
		{classic, "topic=orders", same, "unknown c.properties:3: topic: ignored: not a consumer property"},
		{classic, "dual.commit.enabled=true", same, "no effect unless offsets.storage=kafka"},
		{modern, "fetch.max.bytes=1000", same, "fetch.max.bytes: ignored: the queues"},
		{classic, "serializer.encoding=ISO-8859-1", same, "not transcoded"},
		{classic, "kafka.metrics.reporters=com.example.Graphite", same, "attach other reporters"},
		{classic, "ssl.truststore.location=/absent", same, "connections are not encrypted"},
		{classic, "consumer.id=a # mine", func(s *Settings) { s.ConsumerID = "a # mine" }, "a comment must be on a line of its own"},
		{classic, "zookeeper.session.timeout.ms=400", func(s *Settings) { s.ZKSessionTimeout, s.ZKConnectTimeout = 400*ms, 400*ms }, "risky c.properties:3: zookeeper.session.timeout.ms"},
		{classic, "zookeeper.sync.time.ms=200", func(s *Settings) { s.RebalanceBackoff = 200 * ms }, "risky c.properties:3: zookeeper.sync.time.ms: JVM members"},
		{classic, "fetch.min.bytes=2000000", func(s *Settings) { s.FetchMinBytes = 2000000 }, "above fetch.message.max.bytes"},
	} {
		want := defaults()
		if tc.base == modern {
			becomeModern(&want)
		}
		tc.change(&want)
		got, warnings := mustResolve(t, tc.base+tc.lines)
		if !reflect.DeepEqual(public(got), want) {
			t.Errorf("%q:\n got %+v\nwant %+v", tc.lines, got, want)
		}
		var texts []string
		for _, w := range warnings {
			texts = append(texts, string(w.Kind)+" "+w.String())
		}
		if len(texts) != min(len(tc.warning), 1) || !strings.Contains(strings.Join(texts, ""), tc.warning) {
			t.Errorf("%q: warnings %q, want %q", tc.lines, texts, tc.warning)
		}
	}
}

// wantProblem checks that text has exactly one problem, which contains want.
func wantProblem(t *testing.T, text, want string) {
	t.Helper()
	_, _, err := Resolve(parse(t, text))
	if problems, _ := errors.AsType[PropertyErrors](err); len(problems) != 1 || !strings.Contains(err.Error(), want) {
		t.Errorf("%q:\n got %v\nwant %s", text, err, want)
	}
}

func TestProblems(t *testing.T) {
	const group, connect = "group.id=g\n", "zookeeper.connect=zk1\n"
	for text, want := range map[string]string{
		classic + "auto.commit.interval.ms=60*1000":                       `c.properties:3: auto.commit.interval.ms: invalid value "60*1000": want an integer; arithmetic is not evaluated`,
		classic + "auto.commit.interval.ms=${interval}":                   "${...} is not expanded",
		classic + "auto.commit.interval.ms=1000 # a second":               "a comment must be on a line of its own",
		classic + "auto.commit.interval.ms=0":                             "at least 1 while auto-commit is on",
		classic + "socket.timeout.ms=30s":                                 "with no unit",
		classic + "fetch.message.max.bytes=2147483648":                    "from 1 to 2147483647",
		classic + "queued.max.message.chunks=0":                           "want at least 1",
		classic + `auto.offset.reset="smallest"`:                          "quotes are part of the value",
		classic + "auto.offset.reset=Smallest":                            "want smallest, largest, earliest or latest",
		classic + "auto.offset.reset=by_duration:P1M":                     "ISO 8601",
		classic + "auto.offset.reset=by_duration:PT":                      "ISO 8601",
		classic + "auto.offset.reset=by_duration:P999999D":                "290 years",
		modern + "group.instance.id=a/b":                                  "want a name",
		classic + "auto.commit.enable=yes":                                "want true or false",
		classic + "partition.assignment.strategy=sticky":                  "want range or roundrobin",
		classic + "partition.assignment.dialect=2":                        "want 0.8, 0.10.2 or 1.0",
		classic + "broker.version=0.10.2\nisolation.level=read_committed": "c.properties:4: isolation.level: read_committed needs broker.version 0.11",
		classic + "broker.version=new":                                    "want auto or a Kafka release",
		classic + "socket.timeout.ms=50":                                  "socket.timeout.ms (50) must be at least fetch.wait.max.ms (100)",
		classic + "fetch.wait.max.ms=40000":                               "c.properties:3: fetch.wait.max.ms: socket.timeout.ms (30000)",
		classic + "client.id=a b":                                         "want only ASCII letters",
		classic + "consumer.id=a/b":                                       "want no '/'",
		classic + "group.membership=kafka":                                "bootstrap.servers: required",
		connect + "group.id=":                                             `c.properties:2: group.id: invalid value "": want a name`,
		connect + "group.id=a/b":                                          "want only ASCII letters",
		connect + "group.id=..":                                           "cannot name a ZooKeeper node",
		connect + "gruop.id=g":                                            `group.id: required; is "gruop.id" a misspelling of it?`,
		connect + "kafka.group.id=g":                                      `load the file with the prefix "kafka."`,
		connect + "groupid=g\nfetch.size=1":                               "groupid is its name in Kafka 0.7, so rename that, and also fetch.size to fetch.message.max.bytes",
		group:                                                             "zookeeper.connect: required",
		group + "zookeeper.connect=a:2181;b:2181":                         "commas, not semicolons",
		group + "zookeeper.connect=a:2181/k,b:2181/k":                     "chroot",
		group + "zookeeper.connect=${ZK}":                                 "${...} is not expanded",
		group + "zookeeper.connect=a:2181/k # prod":                       "a comment must be on a line of its own",
		group + "bootstrap.servers=b1":                                    "want host:port",
		group + "bootstrap.servers=b1:1;b2:1":                             "commas, not semicolons",
		modern + "offsets.storage=zookeeper":                              "must be kafka",
		modern + "session.timeout.ms=3000":                                "heartbeat.interval.ms (3000) must be below",
		modern + "request.timeout.ms=100":                                 "c.properties:3: request.timeout.ms: request.timeout.ms (100) must be at least",
	} {
		wantProblem(t, text, want)
	}
}

func TestAllProblemsAtOnce(t *testing.T) {
	_, _, err := Resolve(parse(t, "zk.connect=zk1\ngroupid=g\nack.mode=x\nautooffset.reset=smallest\nsocket.timeout.ms=y"))
	problems, _ := errors.AsType[PropertyErrors](err)
	var keys []string
	for _, p := range problems {
		keys = append(keys, p.Key)
	}
	if want := []string{"zookeeper.connect", "group.id", "ack.mode", "socket.timeout.ms"}; !slices.Equal(keys, want) {
		t.Errorf("got %v, want problems with %v", err, want)
	}
	if n := strings.Count(err.Error(), "autooffset.reset to auto.offset.reset"); n != 1 {
		t.Errorf("the other 0.7 key is named %d times in %v", n, err)
	}
}

func TestCodeWinsByEitherName(t *testing.T) {
	for _, p := range modernProperties {
		if p.replaces == "" {
			continue
		}
		wins, loses := "1000", "2000"
		if p.name == "enable.auto.commit" {
			wins, loses = "false", "true"
		}
		for _, base := range []string{classic, modern} {
			want, _ := mustResolve(t, base+p.replaces+"="+wins)
			for _, names := range [][2]string{{p.name, p.replaces}, {p.replaces, p.name}} {
				set, other := names[0], names[1]
				for how, props := range map[string]Props{
					"alone":           parse(t, base),
					"over the file":   parse(t, base+other+"="+loses),
					"over both names": parse(t, base+other+"="+loses+"\n"+set+"="+loses),
					"over a Set":      parse(t, base).With(set, loses).With(other, loses),
				} {
					got, warnings, err := Resolve(props.With(set, wins))
					if err != nil || warnings != nil || !reflect.DeepEqual(public(got), public(want)) {
						t.Errorf("Set %s %s, after %q: %v, %v\n got %+v\nwant %+v", set, how, base, warnings, err, got, want)
					}
				}
				file := parse(t, base+set+"="+wins+"\n"+other+"="+loses)
				fromFile, _, _ := Resolve(file)
				if got, _, _ := Resolve(Collect(file.AsCode(base == modern))); !reflect.DeepEqual(public(got), public(fromFile)) {
					t.Errorf("%v means something else in code", file)
				}
			}
		}
	}
}

func TestResolveWithoutGroup(t *testing.T) {
	s, _, err := ResolveWithoutGroup(Props{}.With("zookeeper.connect", "zk1"))
	if err != nil || s.GroupID != "" || s.ClientID != "zkconsumer" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestDocsMatchTheTable(t *testing.T) {
	doc, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z]+\\.[a-z0-9.]+)` \\|([^|]*)\\|([^|]*)\\|").FindAllStringSubmatch(string(doc), -1) {
		documented[row[1]] = strings.TrimSpace(strings.ReplaceAll(row[2], "`", "")) + "|" + strings.TrimSpace(row[3])
	}
	for _, p := range table {
		want := p.def + p.inherits
		if p.kafkaDef != "" {
			want += " (" + p.kafkaDef + ")"
		}
		want += "|" + map[scope]string{zookeeperOnly: "zookeeper", kafkaOnly: "kafka"}[p.scope]
		if got := documented[p.name]; got != want {
			t.Errorf("%s: the docs say %q, the table %q", p.name, got, want)
		}
		delete(documented, p.name)
	}
	if len(documented) > 0 {
		t.Errorf("documented but unknown: %v", documented)
	}
}
