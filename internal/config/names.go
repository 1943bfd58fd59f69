package config

import (
	"errors"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// Setters for properties that have a syntax of their own.

func setGroupID(d *draft, value string) error {
	if value == "" {
		return errors.New("want a name")
	}
	return text(func(d *draft) *string { return &d.GroupID })(d, value)
}

func setConsumerID(d *draft, value string) error {
	if strings.Contains(value, "/") {
		return errors.New("want no '/', because it names a ZooKeeper node")
	}
	return text(func(d *draft) *string { return &d.ConsumerID })(d, value)
}

func setConnect(d *draft, value string) error {
	if _, err := zksession.ParseConnect(value); err != nil {
		if reason := errors.Unwrap(err); reason != nil {
			return reason // the caller quotes the value
		}
		return err
	}
	// ZooKeeper would take these for part of the chroot.
	if inlineComment.MatchString(value) || strings.ContainsAny(value, `"'`) {
		return errors.New("want host:port,...[/chroot]")
	}
	return text(func(d *draft) *string { return &d.ZKConnect })(d, value)
}

const assignorPackage = "org.apache.kafka.clients.consumer."

var strategies = map[string]assign.Strategy{
	"range":                                assign.Range,
	"roundrobin":                           assign.RoundRobin,
	assignorPackage + "RangeAssignor":      assign.Range,
	assignorPackage + "RoundRobinAssignor": assign.RoundRobin,
}

// setStrategy takes the first supported entry of a list.
func setStrategy(d *draft, value string) error {
	refusal := errors.New("want range or roundrobin, or the full class name of RangeAssignor or RoundRobinAssignor")
	d.Strategy, d.skippedAssignors = "", nil
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		strategy, supported := strategies[name]
		switch {
		case !supported && !className.MatchString(name):
			return refusal
		case supported && d.Strategy == "":
			d.Strategy = strategy
		default:
			d.skippedAssignors = append(d.skippedAssignors, name)
		}
	}
	if d.Strategy == "" {
		return refusal
	}
	return nil
}

func setDialect(d *draft, value string) (err error) {
	if d.Dialect, err = assign.ParseDialect(value); err != nil {
		return errors.New("want 0.8, 0.10.2 or 1.0")
	}
	return nil
}

func setBrokerVersion(d *draft, value string) error {
	if value == "auto" {
		d.BrokerVersion = ""
		return nil
	}
	if _, err := broker.ParseVersion(value); err != nil {
		return errors.New("want auto or a Kafka release, such as 0.8.2 or 3.9.1")
	}
	d.BrokerVersion = value
	return nil
}
