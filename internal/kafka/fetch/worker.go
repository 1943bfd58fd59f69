package fetch

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// worker does the I/O of one connection. It decides nothing.
type worker struct {
	m        *Manager
	addr     string
	requests chan *request

	socket  *socket // nil until needed, and after a failure
	encoder encoder
}

func (w *worker) run(ctx context.Context) {
	defer w.hangUp()
	for {
		select {
		case <-ctx.Done():
			return
		case req := <-w.requests:
			r := w.exchange(ctx, req)
			if r.err != nil && ctx.Err() == nil {
				w.m.opts.Logger.Debug("a fetch ended early", "error", r.err)
			}
			hangUp := true
			if w.m.step(func(s *scheduler) { hangUp = s.finish(req, r) }); hangUp {
				w.hangUp()
			}
		}
	}
}

func (w *worker) hangUp() {
	if w.socket != nil {
		w.socket.close()
		w.socket = nil
	}
	w.encoder.session.restart()
}

// exchange sends req, and passes the answer to the scheduler as it comes.
func (w *worker) exchange(ctx context.Context, req *request) (r result) {
	m := w.m
	if w.socket == nil {
		if w.socket, r.err = dial(ctx, m.cluster, w.addr, m.opts.ClientID); r.err != nil {
			return r
		}
	}
	if r.err = m.cluster.Renew(ctx, w.socket.conn); r.err == nil {
		r = w.roundTrip(req)
	}
	if r.err != nil {
		r.err = fmt.Errorf("fetch from broker %s: %w", w.addr, r.err)
	} else if m.opts.OnResponse != nil {
		m.opts.OnResponse(feed.Response{Broker: w.addr, Bytes: r.bytes, Elapsed: r.whole, Throttle: r.throttle})
	}
	return r
}

func (w *worker) roundTrip(req *request) (r result) {
	m, session := w.m, &w.encoder.session
	version := req.version(w.socket.version)
	body := w.encoder.encode(req, version, broker.IsolationFor(m.opts.ReadCommitted))
	sent := time.Now()
	w.socket.onProgress = nil
	if r.bytes, r.err = w.socket.send(body, m.opts.SocketTimeout, req.wait); r.err != nil {
		return r
	}
	r.version, r.first = version, time.Since(sent)
	heard := func() { m.step(func(s *scheduler) { s.heard(req, version) }) }
	heard()
	w.socket.onProgress = heard

	resp := response{in: w.socket.in, left: r.bytes, version: version}
	for h := range resp.partitions() {
		if pr := w.encoder.find(req, r.mentioned, h.partitionKey); pr != nil && (req.wait == 0 || w.isNews(pr, h)) {
			w.receive(req, pr, h, &resp)
		}
		r.mentioned++
	}
	r.err, r.throttle, r.whole = resp.err, resp.throttle, time.Since(sent)
	switch {
	case r.err != nil:
	case resp.code == kafka.NoError:
		session.answered(resp.session, r)
	case session.incremental(): // the broker has dropped the session, or does not agree with it
		session.restart()
		r.unanswered = true
	default:
		r.err = broker.CodeError(resp.code)
	}
	return r
}

// isNews spares the scheduler the many partitions of which a poll says nothing new.
func (w *worker) isNews(pr *partitionRequest, h *partitionHeader) bool {
	return h.size > 0 || h.code != kafka.NoError || h.readReplica >= 0 || h.divergesAt >= 0 ||
		h.end(w.m.opts.ReadCommitted) != pr.end || pr.offset < pr.end
}

func (w *worker) receive(req *request, pr *partitionRequest, h *partitionHeader, resp *response) {
	wanted := false
	if w.m.step(func(s *scheduler) { wanted = s.offer(req, pr, h) }); !wanted {
		return
	}
	data, loan := w.m.opts.Buffers.Get(h.size)
	if resp.records(data); resp.err == nil {
		c := inspect(pr, h, data)
		if c.chunk.Loan = loan; loan == nil && len(c.chunk.Data) < len(data)/2 {
			c.chunk.Data = bytes.Clone(c.chunk.Data) // the budget does not count what is around it
		}
		w.m.step(func(s *scheduler) { s.accept(req, pr, c) })
	}
}
