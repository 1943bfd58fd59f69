package fakekafka

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// maxRequest is a real broker's default socket.request.max.bytes.
const maxRequest = 100 << 20

var errUnsupported = errors.New("unsupported request")

// conn is one client connection. As on a real broker, its requests are served
// one at a time, so one that is held holds up those behind it.
type conn struct {
	broker *broker
	link   *Link
	socket net.Conn
	hangUp context.CancelFunc
	// fetched says that it has carried a Fetch.
	fetched bool
}

func (c *conn) run(ctx context.Context) {
	cluster := c.broker.cluster
	cluster.wg.Add(1)
	context.AfterFunc(ctx, func() {
		defer cluster.wg.Done()
		_ = c.socket.Close()
	})
	for err := ctx.Err(); err == nil; {
		err = c.serve(ctx)
	}
	c.hangUp()
	cluster.mu.Lock()
	defer cluster.mu.Unlock()
	delete(c.broker.conns, c)
}

// call is one request that is being served.
type call struct {
	*conn
	cluster  *Cluster
	clientID string
	faults   []*Injection // those that may apply
	struck   []*Injection // those that have
	// later, if a handler sets it, gives the response once the cluster is unlocked.
	later func(context.Context) (kmsg.Response, error)
	// mute is how long the connection goes unread after the response.
	mute time.Duration
}

// serve reads one request and answers it.
func (c *conn) serve(ctx context.Context) error {
	var size uint32
	if err := binary.Read(c.socket, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxRequest {
		return errUnsupported
	}
	r := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(c.socket, r.Src); err != nil {
		return err
	}
	key, version, correlation := r.Int16(), r.Int16(), r.Int32()
	call := &call{conn: c, cluster: c.broker.cluster, clientID: text(r.NullableString())}
	req := kmsg.RequestForKey(key)
	if req == nil || version < 0 || r.Complete() != nil {
		return errUnsupported
	}
	if highest, known := call.cluster.traits.versions[kmsg.Key(key)]; known && highest == 0 && call.cluster.opts.Era == Kafka08 {
		version = 0 // 0.8 does not look at the version of a request that has only one
	}
	if req.SetVersion(version); req.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := req.ReadFrom(r.Src); err != nil && key != kmsg.ApiVersions.Int16() {
		return err
	}
	resp, err := call.answer(ctx, req)
	if err != nil || resp == nil {
		return err
	}
	out := kbin.AppendInt32(make([]byte, 4), correlation)
	if key != kmsg.ApiVersions.Int16() { // whose header and version a client must be able to guess
		if resp.SetVersion(version); resp.IsFlexible() {
			out = append(out, 0) // no tags
		}
	}
	out = resp.AppendTo(out)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	if _, err = c.socket.Write(out); err == nil && call.mute > 0 {
		retry.Sleep(ctx, call.mute)
	}
	return errors.Join(err, ctx.Err())
}

// answer returns nil for a request that gets no response.
func (c *call) answer(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	c.cluster.mu.Lock()
	interceptors, faults := slices.Clone(c.cluster.interceptors), slices.Clone(c.cluster.faults)
	c.cluster.mu.Unlock()
	for _, intercept := range interceptors {
		if resp, err := (*intercept)(ctx, Request{c.broker.id, c.clientID, req}); resp != nil || err != nil {
			return resp, err
		}
	}
	c.faults = slices.DeleteFunc(faults, func(f *Injection) bool { return !f.matches(req) })
	resp, err := c.handle(ctx, req)
	if err == nil && c.later != nil {
		return c.later(ctx)
	}
	return resp, err
}

func (c *call) handle(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	key := kmsg.Key(req.Key())
	switch highest, known := c.cluster.traits.versions[key]; {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case known && key == kmsg.ApiVersions:
		c.count()
		return c.cluster.traits.apiVersions(req.GetVersion()), nil
	case !known || req.GetVersion() > highest:
		c.count()
		return nil, errUnsupported
	case c.link.loses(req):
		c.link.held = append(c.link.held, c.conn)
		c.await(nil)
		return nil, nil
	}
	c.count()
	return c.dispatch(req), nil
}

func (c *call) dispatch(req kmsg.Request) kmsg.Response {
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		return c.metadata(req)
	case *kmsg.ProduceRequest:
		if resp := c.produce(req); req.Acks != 0 {
			return resp
		}
	case *kmsg.FetchRequest:
		return c.fetch(req)
	case *kmsg.ListOffsetsRequest:
		return c.listOffsets(req)
	case *kmsg.OffsetForLeaderEpochRequest:
		return c.offsetForLeaderEpoch(req)
	case *kmsg.CreateTopicsRequest:
		return c.createTopics(req)
	case *kmsg.DeleteTopicsRequest:
		return c.deleteTopics(req)
	case *kmsg.CreatePartitionsRequest:
		return c.createPartitions(req)
	case *kmsg.DescribeConfigsRequest:
		return c.describeConfigs(req)
	case *kmsg.FindCoordinatorRequest:
		return c.findCoordinator(req)
	case *kmsg.JoinGroupRequest:
		return c.joinGroup(req)
	case *kmsg.SyncGroupRequest:
		return c.syncGroup(req)
	case *kmsg.HeartbeatRequest:
		return &kmsg.HeartbeatResponse{ErrorCode: code(c.heartbeat(req))}
	case *kmsg.LeaveGroupRequest:
		return c.leaveGroup(req)
	case *kmsg.DescribeGroupsRequest:
		return c.describeGroups(req)
	case *kmsg.ListGroupsRequest:
		return c.listGroups(req)
	case *kmsg.DeleteGroupsRequest:
		return c.deleteGroups(req)
	case *kmsg.OffsetCommitRequest:
		return c.offsetCommit(req)
	case *kmsg.OffsetFetchRequest:
		return c.offsetFetch(req)
	case *kmsg.OffsetDeleteRequest:
		return c.offsetDelete(req)
	}
	return nil
}

// await makes the call's response the one that will come from the channel.
func (c *call) await(answer <-chan kmsg.Response) {
	c.later = func(ctx context.Context) (kmsg.Response, error) {
		select {
		case resp := <-answer:
			return resp, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
