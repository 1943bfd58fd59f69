package fakekafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fault makes the brokers answer some requests with an error instead of
// carrying them out. A field that is left empty matches everything.
type Fault struct {
	Keys []kmsg.Key
	// Group matches the requests that are about that one group.
	Group string
	// Topic and Partitions confine the error to those parts of a request.
	Topic      string
	Partitions []int32
	// When is asked about each request that Keys and Group match. It may call
	// the cluster.
	When func(kmsg.Request) bool

	// Err is the answer. A fault without one only counts whole requests.
	Err *kerr.Error
	// Count is how many requests it strikes. Zero means all, until Remove.
	Count int
}

// Injection is a fault in force.
type Injection struct {
	cluster *Cluster
	fault   Fault
	hits    int
}

// Inject puts a fault in force. Of two that match, the earlier one strikes.
func (c *Cluster) Inject(fault Fault) *Injection {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &Injection{cluster: c, fault: fault}
	c.faults = append(c.faults, f)
	return f
}

// Hits returns how many requests the fault has struck.
func (f *Injection) Hits() int {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	return f.hits
}

// Remove ends the fault.
func (f *Injection) Remove() {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	f.remove()
}

func (f *Injection) remove() {
	f.cluster.faults = slices.DeleteFunc(f.cluster.faults, func(other *Injection) bool { return other == f })
}

func (f *Injection) matches(req kmsg.Request) bool {
	return (len(f.fault.Keys) == 0 || slices.Contains(f.fault.Keys, kmsg.Key(req.Key()))) &&
		(f.fault.Group == "" || f.fault.Group == groupOf(req)) &&
		(f.fault.When == nil || f.fault.When(req))
}

func groupOf(req kmsg.Request) string {
	switch req := req.(type) {
	case *kmsg.FindCoordinatorRequest:
		return req.CoordinatorKey
	case *kmsg.JoinGroupRequest:
		return req.Group
	case *kmsg.SyncGroupRequest:
		return req.Group
	case *kmsg.HeartbeatRequest:
		return req.Group
	case *kmsg.LeaveGroupRequest:
		return req.Group
	case *kmsg.OffsetCommitRequest:
		return req.Group
	case *kmsg.OffsetFetchRequest:
		return req.Group
	case *kmsg.OffsetDeleteRequest:
		return req.Group
	case *kmsg.DescribeGroupsRequest:
		return only(req.Groups)
	case *kmsg.DeleteGroupsRequest:
		return only(req.Groups)
	}
	return ""
}

func only(groups []string) string {
	if len(groups) != 1 {
		return ""
	}
	return groups[0]
}

// strike counts the call against a fault, once, and reports whether the fault
// applies: other calls may have used it up since it matched.
func (c *call) strike(f *Injection) bool {
	if slices.Contains(c.struck, f) {
		return true
	}
	if !slices.Contains(c.cluster.faults, f) {
		return false
	}
	c.struck = append(c.struck, f)
	if f.hits++; f.hits == f.fault.Count {
		f.remove()
	}
	return true
}

// count strikes the faults that only count.
func (c *call) count() {
	for _, f := range c.faults {
		if f.fault.Err == nil {
			c.strike(f)
		}
	}
}

// wholeTopic is the partition to ask refusalOf about where a request has none.
const wholeTopic = -1

// refusalOf returns the injected error for one part of the request, if any.
func (c *call) refusalOf(topic string, partition int32) *kerr.Error {
	for _, f := range c.faults {
		if f.fault.Err != nil && (f.fault.Topic == "" || f.fault.Topic == topic) &&
			(len(f.fault.Partitions) == 0 || slices.Contains(f.fault.Partitions, partition)) && c.strike(f) {
			return f.fault.Err
		}
	}
	return nil
}

// refusal returns the injected error for the whole request, if any.
func (c *call) refusal() *kerr.Error { return c.refusalOf("", wholeTopic) }

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

// Request is what an Interceptor sees.
type Request struct {
	Broker   int32
	ClientID string
	Body     kmsg.Request
}

// Interceptor sees each request before the broker does, even one that the
// broker does not know. It returns a response to send in the broker's place, an
// error to hang up, or neither to let the request pass. It may call the cluster,
// and may block until ctx ends, which it does when the broker stops.
type Interceptor func(ctx context.Context, req Request) (kmsg.Response, error)

// Intercept adds an interceptor, until remove is called.
func (c *Cluster) Intercept(fn Interceptor) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interceptors = append(c.interceptors, &fn)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.interceptors = slices.DeleteFunc(c.interceptors, func(other *Interceptor) bool { return other == &fn })
	}
}
