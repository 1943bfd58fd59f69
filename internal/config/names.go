package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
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

// assignors maps each name of an assignor to its name in the coordinator's protocol.
var assignors = map[string]string{
	"range": "range", "roundrobin": "roundrobin", "sticky": "sticky", "cooperative-sticky": "cooperative-sticky",
	assignorPackage + "RangeAssignor":             "range",
	assignorPackage + "RoundRobinAssignor":        "roundrobin",
	assignorPackage + "StickyAssignor":            "sticky",
	assignorPackage + "CooperativeStickyAssignor": "cooperative-sticky",
}

// setAssignors passes over the classes that we do not have.
func setAssignors(d *draft, value string) error {
	refusal := errors.New("want range, roundrobin, sticky or cooperative-sticky, or the full name of Kafka's class for one, or a list of these")
	d.Assignors, d.skippedAssignors = nil, nil
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		switch protocol, known := assignors[name]; {
		case !known && !className.MatchString(name):
			return refusal
		case !known:
			d.skippedAssignors = append(d.skippedAssignors, name)
		case !slices.Contains(d.Assignors, protocol):
			d.Assignors = append(d.Assignors, protocol)
		}
	}
	if len(d.Assignors) == 0 {
		return refusal
	}
	return nil
}

func setInstanceID(d *draft, value string) error {
	if value == "" || value == "." || value == ".." || len(value) > 249 || !legalID.MatchString(value) {
		return errors.New("want a name of at most 249 ASCII letters, digits, '.', '_' and '-'")
	}
	d.InstanceID = value
	return nil
}

func setReset(d *draft, value string) (err error) {
	d.ResetTo, d.ResetAge = 0, 0
	switch age, byDuration := strings.CutPrefix(value, "by_duration:"); {
	case value == "smallest", value == "earliest":
		d.ResetTo = kafka.Earliest
	case value == "largest", value == "latest":
		d.ResetTo = kafka.Latest
	case byDuration:
		d.ResetTo = kafka.Latest
		if d.ResetAge, err = ParseISODuration(age); d.ResetAge > 0 {
			d.ResetTo = kafka.Earliest
		}
	case value != "none":
		return errors.New("want smallest, largest, earliest or latest, or else none or by_duration:PT1H")
	}
	return err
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
