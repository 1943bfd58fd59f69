package tools

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/internal/cli/console"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// replaced names, for each release, the tool that each command stands for.
var replaced = map[realcluster.Version]map[string]string{
	old: {
		"consume": "kafka.tools.ConsoleConsumer", "produce": "kafka.tools.ConsoleProducer", "perf": perfTool, "topics": "kafka.admin.TopicCommand",
		"lag": checker, "offsets export": exportTool, "offsets import": importTool, "verify": verifyTool,
	},
	recent: {
		"consume": "kafka.tools.ConsoleConsumer", "produce": "kafka.tools.ConsoleProducer", "perf": perfTool, "topics": "kafka.admin.TopicCommand",
		"groups": groupsTool,
	},
	realcluster.Kafka41: {
		"consume": "org.apache.kafka.tools.consumer.ConsoleConsumer", "produce": "org.apache.kafka.tools.ConsoleProducer",
		"perf": "org.apache.kafka.tools.ConsumerPerformance", "topics": "org.apache.kafka.tools.TopicCommand",
		"groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	},
}

// usageLine matches a flag in a tool's usage, and the bracket that opens its value.
var usageLine = regexp.MustCompile(`(?m)^--([a-z][a-z.-]*)(?: ([<\[]))?`)

// runOffline runs a command that can open no connection.
func runOffline(t *testing.T, args ...string) (status int, stderr string) {
	var text strings.Builder
	status = cli.Run(t.Context(), args, cli.Env{
		Stdin: strings.NewReader(""), Stdout: io.Discard, Stderr: &text,
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("offline") },
	})
	return status, text.String()
}

func TestEveryFlagOfKafkasToolsIsTakenOrRefusedByName(t *testing.T) {
	t.Parallel()
	realcluster.Require(t)
	types := map[string]string{}
	for _, line := range cli.Surface() {
		if i := strings.LastIndexByte(line, ' '); strings.Contains(line, " --") {
			types[line[:i]] = line[i+1:]
		}
	}
	for version, tools := range replaced {
		for command, class := range tools {
			result, err := realcluster.RunTool(t.Context(), version, class) // without flags, each prints its usage
			check(t, err)
			flags := usageLine.FindAllStringSubmatch(result.Stdout+result.Stderr, -1)
			if len(flags) < 3 {
				t.Fatalf("%s %s printed no usage:\n%+v", class, version, result)
			}
			for _, flag := range flags {
				name, value := "--"+flag[1], flag[2]
				status, stderr := runOffline(t, append(strings.Fields(command), name)...)
				switch kind := types["zkconsumer "+command+" "+name]; {
				case name == "--help", name == "--version":
					if status != 0 {
						t.Errorf("%s %s: %s", command, name, stderr)
					}
				case kind == "":
					t.Errorf("%s lacks %s of Kafka %s", command, name, version)
				case kind == "refused":
					if _, reason, _ := strings.Cut(stderr, name+" is not supported: "); status != 1 || len(reason) < 20 {
						t.Errorf("%s refuses %s without a reason: %s", command, name, stderr)
					}
				// Some tools of 0.8 do not say which flags take a value. A --timeout without one changes nothing.
				case value == "<" && kind == "bool",
					value != "<" && version != old && name != "--timeout" && strings.Contains(stderr, "needs an argument"):
					t.Errorf("%s %s takes a value, or none, unlike that of Kafka %s", command, name, version)
				}
			}
		}
	}
}

// propertiesOf returns the dotted names among the constants of a class in a
// release's jars. Each stands after the tag 1 and a length of two bytes.
func propertiesOf(t *testing.T, v realcluster.Version, class string) (names []string) {
	t.Helper()
	classpath, err := realcluster.Classpath(t.Context(), v)
	check(t, err)
	constant := regexp.MustCompile(`\x01\x00([\x03-\x7f])([a-z]+(?:\.[a-z0-9]+)+)`)
	for _, entry := range filepath.SplitList(classpath) {
		jars, err := filepath.Glob(entry)
		check(t, err)
		for _, path := range jars {
			jar, err := zip.OpenReader(path)
			if err != nil {
				continue // a directory
			}
			if file, err := jar.Open(class + ".class"); err == nil {
				data, err := io.ReadAll(file)
				check(t, err)
				for _, m := range constant.FindAllSubmatch(data, -1) {
					if int(m[1][0]) == len(m[2]) {
						names = append(names, string(m[2]))
					}
				}
			}
			check(t, jar.Close())
		}
	}
	if len(names) == 0 {
		t.Fatalf("%s of Kafka %s names no property", class, v)
	}
	return names
}

func TestEveryPropertyOfKafkasToolsIsTakenOrNamed(t *testing.T) {
	t.Parallel()
	realcluster.Require(t)
	known := func(name string, warnings []string, err error) {
		t.Helper()
		if err != nil && !strings.Contains(err.Error(), name) && !strings.Contains(err.Error(), "deserializer") || strings.Contains(strings.Join(warnings, ""), "does not know") {
			t.Errorf("%s: %v, %v", name, warnings, err)
		}
	}
	for _, name := range slices.Concat(
		propertiesOf(t, old, "kafka/tools/DefaultMessageFormatter"), propertiesOf(t, recent, "kafka/tools/DefaultMessageFormatter"),
		propertiesOf(t, realcluster.Kafka41, "org/apache/kafka/tools/consumer/DefaultMessageFormatter"),
	) {
		_, warnings, err := console.NewFormatter("DefaultMessageFormatter", console.Properties{name: "true"})
		known(name, warnings, err)
	}
	for _, name := range slices.Concat(
		propertiesOf(t, old, "kafka/tools/ConsoleProducer$LineMessageReader"), propertiesOf(t, recent, "kafka/tools/ConsoleProducer$LineMessageReader"),
		propertiesOf(t, realcluster.Kafka41, "org/apache/kafka/tools/LineMessageReader"),
	) {
		_, warnings, err := console.NewParser(console.Properties{name: "true"})
		known(name, warnings, err)
	}

	// A producer's property either objects to nonsense, and so is read, or is named as having no effect.
	const producer = "org/apache/kafka/clients/producer/ProducerConfig"
	free := []string{"client.id", "bootstrap.servers", "metadata.broker.list"} // any text will do
	for _, name := range slices.Concat(
		propertiesOf(t, old, "kafka/producer/ProducerConfig"), propertiesOf(t, recent, producer), propertiesOf(t, realcluster.Kafka41, producer),
	) {
		_, stderr := runOffline(t, "produce", "--broker-list", "127.0.0.1:9092", "--topic", "t", "--producer-property", name+"=nonsense")
		if !strings.Contains(stderr, name) && !strings.Contains(stderr, "nonsense") && !slices.Contains(free, name) {
			t.Errorf("produce passes over %s: %s", name, stderr)
		}
	}
}
