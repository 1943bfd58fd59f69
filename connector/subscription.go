package connector

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

func staticSubscription(counts map[string]int) (group.Subscription, error) {
	if len(counts) == 0 {
		return group.Subscription{}, errors.New("no topic is named: give at least one topic and its stream count")
	}
	for topic, count := range counts {
		if err := checkTopic(topic); err != nil {
			return group.Subscription{}, err
		}
		if err := checkCount(count); err != nil {
			return group.Subscription{}, fmt.Errorf("topic %s: %w", topic, err)
		}
	}
	return group.Subscription{Pattern: group.Static, Streams: maps.Clone(counts)}, nil
}

func filterSubscription(filter stream.TopicFilter, count int) (group.Subscription, error) {
	if err := checkCount(count); err != nil {
		return group.Subscription{}, err
	}
	pattern := topicfilter.Normalize(filter.Pattern)
	if pattern == "" {
		return group.Subscription{}, errors.New(`the topic filter is blank: give a regular expression, such as ".*" for all topics`)
	}
	sub := group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{pattern: count}}
	if filter.Exclude {
		sub.Pattern = group.Blacklist
	}
	_, err := topicfilter.Expand(sub, nil, true)
	return sub, err
}

func checkTopic(topic string) error {
	if strings.TrimSpace(topic) == "" {
		return errors.New("a topic name is blank: name the topic to read")
	}
	if err := znodes.CheckTopic(topic); err != nil {
		return fmt.Errorf("%w; for a regular expression, use a stream.Whitelist", err)
	}
	return nil
}

func checkCount(count int) error {
	if count < 1 || count > znodes.MaxStreams {
		return fmt.Errorf("the stream count must be from 1 to %d, not %d", znodes.MaxStreams, count)
	}
	return nil
}
