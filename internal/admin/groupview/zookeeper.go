package groupview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// nodesAtOnce bounds the answers that are held at one time.
const nodesAtOnce = 4096

// ReadZooKeeper fills in what ZooKeeper holds of the groups. It reads one level
// of all their trees at a time, so the round trips do not grow with their number.
// It fails only if ctx or the session ends; other trouble goes into each group.
func (src Source) ReadZooKeeper(ctx context.Context, groups []*Group) error {
	if src.ZK == nil {
		return nil
	}
	w := walk{s: src.ZK}
	for _, g := range groups {
		g.ZooKeeper = InZooKeeper{Marker: znodes.StoredMarker{Marker: znodes.Marker{Phase: znodes.InZooKeeper}}}
		if FitsZooKeeper(g.ID) {
			w.group(znodes.Group(g.ID), &g.ZooKeeper)
		}
	}
	for len(w.lists)+len(w.gets) > 0 {
		lists, gets := w.lists, w.gets
		w.lists, w.gets = nil, nil
		run(ctx, lists, w.s.ChildrenAll)
		run(ctx, gets, w.s.GetAll)
		if err := cmp.Or(ctx.Err(), w.s.Err()); err != nil {
			return err
		}
	}
	w.readOffsets(ctx)
	return cmp.Or(ctx.Err(), w.s.Err())
}

// walk has the reads of the next level.
type walk struct {
	s           *zksession.Session
	lists, gets []step
	keys        []offsetnodes.Key
	holders     []*InZooKeeper // of the keys
}

// step is one read. then is called if the node exists and can be read.
type step struct {
	path string
	z    *InZooKeeper
	then func(zksession.Node)
}

func run(ctx context.Context, steps []step, read func(context.Context, []string) []zksession.Node) {
	for some := range slices.Chunk(steps, nodesAtOnce) {
		paths := make([]string, len(some))
		for i, s := range some {
			paths[i] = s.path
		}
		for i, node := range read(ctx, paths) {
			if s := some[i]; node.Err == nil {
				s.then(node)
			} else if !errors.Is(node.Err, zksession.ErrNoNode) {
				s.z.Err = cmp.Or(s.z.Err, node.Err)
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
}

func (w *walk) list(z *InZooKeeper, path string, then func(zksession.Node)) {
	w.lists = append(w.lists, step{path, z, then})
}

func (w *walk) get(z *InZooKeeper, path string, then func(zksession.Node)) {
	w.gets = append(w.gets, step{path, z, then})
}

func (w *walk) group(g znodes.Group, z *InZooKeeper) {
	w.list(z, g.Root(), func(root zksession.Node) {
		z.Exists, z.Root = true, root.Stat
		for _, name := range root.Children {
			switch child := g.Root() + "/" + name; child {
			case g.IDs():
				w.members(g, z)
			case g.Offsets():
				w.offsets(g, z)
			case g.Owners():
				w.list(z, child, func(n zksession.Node) { z.Claimed = n.Children })
			case g.Marker():
				w.get(z, child, func(n zksession.Node) {
					marker, err := znodes.DecodeMarker(n.Data)
					if z.Marker = (znodes.StoredMarker{Marker: marker, Exists: true, Stat: n.Stat}); err != nil {
						z.Err = cmp.Or(z.Err, fmt.Errorf("%s: %w", child, err))
					}
				})
			case g.Epochs():
			default:
				w.foreign(z, child, false)
			}
		}
	})
}

func (w *walk) members(g znodes.Group, z *InZooKeeper) {
	w.list(z, g.IDs(), func(ids zksession.Node) {
		z.IDs = ids.Stat
		for _, id := range ids.Children {
			if id == znodes.BarrierID {
				continue
			}
			w.get(z, g.Member(id), func(n zksession.Node) {
				m := znodes.Member{ID: id, Session: n.Stat.EphemeralOwner}
				if m.Registration, m.Err = znodes.DecodeRegistration(n.Data); m.Err != nil {
					m.Err = fmt.Errorf("member %q: %w", id, m.Err)
				}
				z.Members = append(z.Members, m)
			})
		}
	})
}

func (w *walk) offsets(g znodes.Group, z *InZooKeeper) {
	w.list(z, g.Offsets(), func(topics zksession.Node) {
		z.OffsetsNode, z.Committed, z.Offsets = topics.Stat, topics.Children, map[kafka.TopicPartition]offsetnodes.Listed{}
		for _, topic := range topics.Children {
			w.list(z, g.TopicOffsets(topic), func(partitions zksession.Node) {
				for _, name := range partitions.Children {
					if p, err := znodes.ParseNumber(name); err != nil {
						w.foreign(z, g.TopicOffsets(topic)+"/"+name, true)
					} else {
						w.keys = append(w.keys, offsetnodes.Key{Group: g, TopicPartition: kafka.TopicPartition{Topic: topic, Partition: p}})
						w.holders = append(w.holders, z)
					}
				}
			})
		}
	})
}

func (w *walk) foreign(z *InZooKeeper, at string, amongOffsets bool) {
	w.get(z, at, func(n zksession.Node) {
		storm := decodeStorm(at, n.Data)
		if len(n.Data) > 0 {
			z.Foreign = append(z.Foreign, ForeignNode{at, n.Data, n.Stat, storm})
		}
		if amongOffsets && storm == nil {
			z.Strays = errors.Join(z.Strays, fmt.Errorf("below %q: %q is not a partition number", path.Dir(at), path.Base(at)))
		}
		if n.Stat.NumChildren > 0 {
			w.list(z, at, func(n zksession.Node) {
				for _, name := range n.Children {
					w.foreign(z, at+"/"+name, false)
				}
			})
		}
	})
}

// decodeStorm reads {"topic":"t","partition":0,"offset":7,...} in a node whose
// name ends in partition_N.
func decodeStorm(at string, data []byte) *StormOffset {
	s := StormOffset{Offset: -1}
	if !strings.Contains(path.Base(at), "partition_") || json.Unmarshal(data, &s) != nil || s.Topic == "" || s.Offset < 0 || s.Partition < 0 {
		return nil
	}
	return &s
}

func (w *walk) readOffsets(ctx context.Context) {
	for first := 0; first < len(w.keys) && ctx.Err() == nil; first += nodesAtOnce {
		nodes, errs := offsetnodes.LookEach(ctx, w.s, w.keys[first:min(first+nodesAtOnce, len(w.keys))])
		for i, n := range nodes {
			if n.Damage != nil {
				errs[i] = fmt.Errorf("%s: %w", n.Path(), n.Damage)
			}
			if n.Exists || errs[i] != nil {
				w.holders[first+i].Offsets[n.TopicPartition] = offsetnodes.Listed{Offset: n.Offset, Err: errs[i], Stat: n.Stat}
			}
		}
	}
}
