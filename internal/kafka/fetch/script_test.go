package fetch

import (
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

const topic = "orders"

// script is a set of brokers with one topic, whose every answer a test can bend.
// Like real ones, they cut a partition's bytes off at the size asked for.
type script struct {
	version int16 // of Fetch
	addrs   []string
	network *memnet.Network

	mu      sync.Mutex
	changed *sync.Cond
	closed  bool
	conns   []net.Conn
	open    int
	maxOpen int // if not 0, further connections are closed at once
	logs    []*scriptLog
	silent  map[int32]bool // brokers that hold back Fetch and ListOffsets
	// bend, if set, may change a Fetch response's bytes.
	bend    func(frame []byte) []byte
	hasty   bool // never wait for data
	polling int  // requests that are waiting for data
	fetches int
	lookups int
	served  int // bytes of records
}

type scriptLog struct {
	leader     int32
	code       kafka.Code
	first, end int64
	stable     int64 // if not 0, the last stable offset
	aborted    []kmsg.FetchResponseTopicPartitionAbortedTransaction
	data       []byte
	starts     []int // where each offset's entry starts in data
}

// newScript starts brokers that lead the partitions in turn.
func newScript(t testing.TB, version int16, brokers, partitions int) *script {
	s := &script{version: version, silent: map[int32]bool{}, network: memnet.New()}
	s.changed = sync.NewCond(&s.mu)
	for p := range partitions {
		s.logs = append(s.logs, &scriptLog{leader: int32(p % brokers)})
	}
	var workers sync.WaitGroup
	t.Cleanup(func() {
		s.do(func() { s.closed = true })
		s.hangUp()
		workers.Wait()
	})
	for id := range int32(brokers) {
		listener, err := s.network.Listen()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		s.do(func() { s.addrs = append(s.addrs, listener.Addr().String()) })
		workers.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				workers.Go(func() { s.serve(id, conn) })
			}
		})
	}
	return s
}

// do runs change with the script locked.
func (s *script) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *script) read(counter *int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *counter
}

func (s *script) hangUp() {
	s.do(func() {
		for _, conn := range s.conns {
			_ = conn.Close()
		}
		s.conns = nil
	})
}

// fill appends count messages with values of size bytes.
func (s *script) fill(partition, count, size int) {
	s.do(func() {
		log, value := s.logs[partition], strings.Repeat("x", size)
		for range count {
			log.starts = append(log.starts, len(log.data))
			log.data = recordstest.Format{}.Append(log.data, recordstest.Values(log.end, value)...)
			log.end++
		}
	})
}

func (s *script) serve(id int32, conn net.Conn) {
	var closed bool
	s.do(func() {
		s.open++
		s.conns, closed = append(s.conns, conn), s.closed || s.maxOpen > 0 && s.open > s.maxOpen
	})
	defer s.do(func() { _ = conn.Close(); s.open-- })
	for !closed {
		var size [4]byte
		if _, err := io.ReadFull(conn, size[:]); err != nil {
			return
		}
		in := kbin.Reader{Src: make([]byte, binary.BigEndian.Uint32(size[:]))}
		if _, err := io.ReadFull(conn, in.Src); err != nil {
			return
		}
		req := kmsg.RequestForKey(in.Int16())
		req.SetVersion(in.Int16())
		correlation := in.Uint32()
		if in.NullableString(); req.IsFlexible() {
			kmsg.SkipTags(&in)
		}
		if req.ReadFrom(in.Src) != nil {
			return
		}
		if _, err := conn.Write(s.frame(id, req, correlation)); err != nil {
			return
		}
	}
}

func (s *script) frame(id int32, req kmsg.Request, correlation uint32) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	resp := s.answer(id, req)
	resp.SetVersion(req.GetVersion())
	frame := binary.BigEndian.AppendUint32(make([]byte, 4), correlation)
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		frame = append(frame, 0) // no tagged fields
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	if s.bend != nil && req.Key() == kmsg.Fetch.Int16() {
		return s.bend(frame)
	}
	return frame
}

func (s *script) answer(id int32, req kmsg.Request) kmsg.Response {
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		return s.metadata()
	case *kmsg.ListOffsetsRequest:
		s.holdBack(id)
		return s.listOffsets(req)
	case *kmsg.FetchRequest:
		s.fetches++
		return s.awaitData(id, req)
	default:
		return &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
			{ApiKey: kmsg.Fetch.Int16(), MaxVersion: s.version},
			{ApiKey: kmsg.Metadata.Int16()}, {ApiKey: kmsg.ListOffsets.Int16()},
		}}
	}
}

func (s *script) holdBack(id int32) {
	for s.silent[id] && !s.closed {
		s.changed.Wait()
	}
}

func (s *script) metadata() kmsg.Response {
	s.lookups++
	resp := &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new(topic)}}}
	for id, addr := range s.addrs {
		host, port, _ := net.SplitHostPort(addr)
		number, _ := strconv.Atoi(port)
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(id), Host: host, Port: int32(number)})
	}
	for p, log := range s.logs {
		resp.Topics[0].Partitions = append(resp.Topics[0].Partitions,
			kmsg.MetadataResponseTopicPartition{Partition: int32(p), Leader: log.leader})
	}
	return resp
}

func (s *script) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	if len(req.Topics) == 0 { // version detection, after a hang-up
		return &kmsg.ListOffsetsResponse{}
	}
	out := kmsg.ListOffsetsResponseTopic{Topic: topic}
	for _, p := range req.Topics[0].Partitions {
		offset := s.logs[p.Partition].end
		if p.Timestamp == kafka.Earliest {
			offset = s.logs[p.Partition].first
		}
		out.Partitions = append(out.Partitions,
			kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, OldStyleOffsets: []int64{offset}})
	}
	return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{out}}
}

func (s *script) awaitData(id int32, req *kmsg.FetchRequest) kmsg.Response {
	over := req.MaxWaitMillis == 0 || s.hasty
	defer time.AfterFunc(time.Duration(req.MaxWaitMillis)*time.Millisecond, func() { s.do(func() { over = true }) }).Stop()
	for {
		s.holdBack(id)
		resp, size, refused := s.fetch(id, req)
		if over || refused || s.closed || size >= int(req.MinBytes) {
			s.served += size
			return resp
		}
		s.polling++
		s.changed.Wait()
		s.polling--
	}
}

func (s *script) fetch(id int32, req *kmsg.FetchRequest) (resp *kmsg.FetchResponse, size int, refused bool) {
	out := kmsg.FetchResponseTopic{Topic: topic}
	for _, p := range req.Topics[0].Partitions {
		log := s.logs[p.Partition]
		part := kmsg.NewFetchResponseTopicPartition()
		part.Partition, part.HighWatermark, part.LastStableOffset, part.ErrorCode = p.Partition, log.end, log.end, int16(log.code)
		data := log.data
		if log.stable > 0 && req.IsolationLevel == 1 {
			part.LastStableOffset, part.AbortedTransactions, data = log.stable, log.aborted, data[:log.starts[log.stable]]
		}
		switch {
		case log.code != 0:
		case log.leader != id:
			part.ErrorCode = int16(kafka.NotLeader)
		case p.FetchOffset < log.first || p.FetchOffset > log.end:
			part.ErrorCode = int16(kafka.OffsetOutOfRange)
		case p.FetchOffset < min(part.LastStableOffset, int64(len(log.starts))):
			data = data[log.starts[p.FetchOffset]:]
			limit := int(p.PartitionMaxBytes)
			if first := 12 + int(binary.BigEndian.Uint32(data[8:])); req.Version >= 3 && first > limit {
				if limit = 0; size == 0 {
					limit = first
				}
			}
			part.RecordBatches = data[:min(limit, len(data))]
		}
		size += len(part.RecordBatches)
		refused = refused || part.ErrorCode != 0
		out.Partitions = append(out.Partitions, part)
	}
	if req.Version == 0 && len(out.Partitions) > 1 { // 0.8 keeps no order
		out.Partitions = append(out.Partitions[1:], out.Partitions[0])
	}
	return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{out}}, size, refused
}
