package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/config"
)

// producerFlags maps the properties of the old and the new JVM producer to the
// flags that mean the same.
var producerFlags = map[string]string{
	"acks": "request-required-acks", "request.required.acks": "request-required-acks",
	"compression.type": "compression-codec", "compression.codec": "compression-codec",
	"retries": "message-send-max-retries", "message.send.max.retries": "message-send-max-retries",
	"retry.backoff.ms": "retry-backoff-ms", "request.timeout.ms": "request-timeout-ms",
	"batch.size": "max-partition-memory-bytes", "buffer.memory": "max-memory-bytes", "max.request.size": "max-memory-bytes",
	"batch.num.messages": "batch-size", "queue.buffering.max.messages": "queue-size",
	"queue.enqueue.timeout.ms": "queue-enqueuetimeout-ms",
	"max.block.ms":             "max-block-ms", "metadata.fetch.timeout.ms": "max-block-ms",
	"metadata.max.age.ms": "metadata-expiry-ms", "topic.metadata.refresh.interval.ms": "metadata-expiry-ms",
	"send.buffer.bytes": "socket-buffer-size",
	"key.serializer":    "key-serializer", "key.serializer.class": "key-serializer",
	"value.serializer": "value-serializer", "serializer.class": "value-serializer",
}

// producerNotes says why a property of the JVM producers changes nothing.
var producerNotes = map[string]string{
	"linger.ms":                             "a line is sent as soon as it is read",
	"queue.buffering.max.ms":                "a line is sent as soon as it is read",
	"producer.type":                         "--sync sends one line at a time",
	"max.in.flight.requests.per.connection": "one request at a time keeps the lines in order",
	"enable.idempotence":                    "a retry can repeat lines",
	"delivery.timeout.ms":                   "--message-send-max-retries bounds the tries",
	"partitioner.class":                     "keys are placed by murmur2, or all lines by --partition",
	"interceptor.classes":                   "Java classes cannot be loaded",
	"transactional.id":                      "lines are sent outside any transaction",
}

// takeProperties sets the flags that --producer.config and --producer-property
// stand for, unless they were given. The other properties serve the connection.
func (f *produceFlags) takeProperties() (err error) {
	var props config.Props
	if f.commandConfig != "" {
		if props, err = config.Load(f.commandConfig, ""); err != nil {
			return err
		}
	}
	overrides, err := parsePairs("--producer-property", f.overrides)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		props = props.With(key, overrides[key])
	}
	flags, fromProperties := f.cmd.Flags(), map[string]bool{}
	f.loaded, f.taken = &props, map[string]bool{}
	for key, value := range props.All() {
		name := producerFlags[key]
		switch {
		case producerNotes[key] != "":
			notef(f.cmd, "zkconsumer: note: the property %s has no effect: %s", key, producerNotes[key])
		case key == "metadata.broker.list":
			f.bootstrap = cmp.Or(f.bootstrap, value)
		case name == "":
			continue
		case !flags.Changed(name) || fromProperties[name]:
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("the property %s: %w", key, err)
			}
			fromProperties[name] = true
		}
		f.taken[key] = true
	}
	return nil
}
