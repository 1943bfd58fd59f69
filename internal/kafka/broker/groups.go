package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Groups maps the groups that the brokers coordinate to their protocol type:
// "consumer", or "" for one that only stores offsets. Groups returned beside
// an error are good. Brokers before 0.9 give ErrUnsupported.
func (c *Cluster) Groups(ctx context.Context) (map[string]string, error) {
	m, err := c.Metadata(ctx, []string{})
	if err != nil {
		return nil, err
	}
	var (
		workers sync.WaitGroup
		mu      sync.Mutex
		groups  = map[string]string{}
		errs    []error
	)
	for _, node := range m.Brokers {
		workers.Go(func() {
			listed, err := c.groupsOf(ctx, node)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(groups, listed)
			if err != nil {
				errs = append(errs, fmt.Errorf("list groups: %w", err))
			}
		})
	}
	workers.Wait()
	return groups, Summary(errs)
}

// groupsOf waits for a broker that is loading its groups, but not for one that is down.
func (c *Cluster) groupsOf(ctx context.Context, node Node) (groups map[string]string, err error) {
	_ = c.persist(ctx, func(ctx context.Context) error {
		if groups, err = c.listGroups(ctx, node); answered(err) {
			return err
		}
		return nil
	})
	return groups, err
}

func (c *Cluster) listGroups(ctx context.Context, node Node) (groups map[string]string, err error) {
	err = c.Call(ctx, node.Addr, func(conn *Conn) error {
		resp, err := Send[*kmsg.ListGroupsResponse](conn, &kmsg.ListGroupsRequest{}, 1)
		if err != nil {
			return err
		}
		groups = make(map[string]string, len(resp.Groups))
		for _, g := range resp.Groups {
			groups[g.Group] = g.ProtocolType
		}
		return CodeError(resp.ErrorCode)
	})
	return groups, err
}

// MayKnowGroup reports false if the brokers certainly hold nothing for group.
// Asking for its coordinator would then make them create OffsetsTopic.
func (c *Cluster) MayKnowGroup(ctx context.Context, group string) (bool, error) {
	if c.hasOffsetsTopic.Load() {
		return true, nil
	}
	m, err := c.Metadata(ctx, []string{OffsetsTopic})
	if err != nil {
		return false, err
	}
	if len(m.Partitions) > 0 || len(m.Errors) > 0 {
		c.hasOffsetsTopic.Store(true)
		return true, nil
	}
	// An ACL can hide the topic.
	groups, err := c.Groups(ctx)
	if _, listed := groups[group]; listed || errors.Is(err, ErrAuthorization) {
		return true, nil
	}
	if errors.Is(err, ErrUnsupported) {
		return false, nil
	}
	return false, err
}
