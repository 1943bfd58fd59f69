package assign

import "github.com/zkconsumer/zkconsumer/internal/kafka"

// Explain returns the rules under which each observed partition belongs to the
// thread id observed for it: range first, then the dialects of roundrobin from
// the oldest. Partitions that are left out prove nothing, so pass the owners of
// one member to learn that member's setting. Without any, it returns no rule.
// A dialect in which the JVM could not have rebalanced is never named.
func Explain(members []Member, partitions map[string][]int32, observed map[kafka.TopicPartition]string) []Rule {
	if len(observed) == 0 {
		return nil
	}
	var fitting []Rule
	for _, rule := range []Rule{
		{Range, Dialect08}, {RoundRobin, Dialect08}, {RoundRobin, Dialect0102}, {RoundRobin, Dialect10},
	} {
		if result := rule.Assign(members, partitions); !result.JVMFails && result.explains(observed) {
			fitting = append(fitting, rule)
		}
	}
	return fitting
}

func (r Result) explains(observed map[kafka.TopicPartition]string) bool {
	for tp, id := range observed {
		if thread, ok := r.Owners[tp]; !ok || thread.String() != id {
			return false
		}
	}
	return true
}
