package security

import (
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

const listKeys = `public class Keys {
    public static void main(String[] args) {
        org.apache.kafka.clients.consumer.ConsumerConfig.configNames().forEach(System.out::println);
    }
}`

func TestEveryKeyOfTheJavaConsumerIsKnown(t *testing.T) {
	realcluster.Require(t)
	for _, v := range []realcluster.Version{realcluster.Kafka010, realcluster.Kafka39, realcluster.Kafka41} {
		result, err := realcluster.Tool{Version: v, Class: "Keys", Sources: map[string]string{"Keys.java": listKeys}}.Run(t.Context())
		rig.Check(t, err)
		keys := strings.Fields(result.Stdout)
		if len(keys) < 50 {
			t.Fatalf("%s has only the keys %v: %s", v, keys, result.Stderr)
		}
		for _, key := range keys {
			for _, w := range config.Explain(config.Props{}.With("bootstrap.servers", "b:1").With(key, "1")).Warnings {
				if w.Kind == config.Misspelt || strings.Contains(w.Message, "not a consumer property") || strings.Contains(w.Message, "producer") {
					t.Errorf("%s: %v", v, w)
				}
			}
		}
	}
}
