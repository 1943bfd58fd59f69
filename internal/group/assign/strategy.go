package assign

import "fmt"

// Strategy is a value of partition.assignment.strategy.
type Strategy string

// The strategies of the JVM consumer.
const (
	Range      Strategy = "range"
	RoundRobin Strategy = "roundrobin"
)

// ParseStrategy checks the name of a strategy.
func ParseStrategy(name string) (Strategy, error) {
	if s := Strategy(name); s == Range || s == RoundRobin {
		return s, nil
	}
	return "", fmt.Errorf("unknown assignment strategy %q: want range or roundrobin", name)
}

// Dialect is a value of partition.assignment.dialect: the JVM versions whose
// roundrobin to follow. Range is the same in all of them.
type Dialect string

// The dialects, each named after the first version that speaks it.
const (
	Dialect08   Dialect = "0.8"    // up to 0.10.1
	Dialect0102 Dialect = "0.10.2" // up to 0.11
	Dialect10   Dialect = "1.0"    // and 1.1
)

// ParseDialect checks the name of a dialect.
func ParseDialect(name string) (Dialect, error) {
	if d := Dialect(name); d == Dialect08 || d == Dialect0102 || d == Dialect10 {
		return d, nil
	}
	return "", fmt.Errorf("unknown assignment dialect %q: want 0.8, 0.10.2 or 1.0", name)
}

// Rule is all the settings that decide an assignment. An empty Strategy means
// Range, and an empty Dialect means Dialect08.
type Rule struct {
	Strategy Strategy
	Dialect  Dialect
}

// String returns the properties that select the rule.
func (r Rule) String() string {
	if r.Strategy != RoundRobin {
		return "partition.assignment.strategy=range"
	}
	return "partition.assignment.strategy=roundrobin with partition.assignment.dialect=" + string(r.dialect())
}

func (r Rule) dialect() Dialect {
	if r.Dialect == "" {
		return Dialect08
	}
	return r.Dialect
}
