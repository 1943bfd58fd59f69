// Package backup reads and writes the files of offsets export and offsets import.
//
// A file has the lines of Kafka's ExportZkOffsets. What that format cannot say
// follows an empty line, at which Kafka's ImportZkOffsets stops reading:
//
//	/consumers/billing/offsets/orders/0:4
//
//	# zkconsumer/1 kafka "team/audit"
//	/consumers/team%2Faudit/offsets/orders/0:9
//	# zkconsumer/1 node "/consumers/spout/partition_0" "{\"offset\":7}"
//
// The first kind of comment says that a group keeps its offsets in Kafka, and
// that its name is escaped in their lines. The second holds a node of another
// program. Neither depends on its place, so files can be joined and sorted.
package backup

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// directive begins the comments of any version, and version1 those of this one.
const directive, version1 = "# zkconsumer/", directive + "1 "

// Backup is the positions of some groups.
type Backup struct {
	Offsets []Offset `json:"offsets"`
	Nodes   []Node   `json:"nodes,omitempty"`
	// Problems name what is missing from it.
	Problems []string `json:"problems"`
}

// Offset is one offset of one group.
type Offset struct {
	zkoffsets.Entry
	// Store is Kafka for a group that keeps its offsets there, and otherwise empty.
	Store groupview.Store `json:"store,omitempty"`
}

// Node is a node that another program keeps below a group.
type Node struct {
	Path string `json:"path"`
	Data []byte `json:"data"`
}

// Group returns the group below which the node lies.
func (n Node) Group() string {
	group, _, _ := strings.Cut(strings.TrimPrefix(n.Path, znodes.ConsumersPath+"/"), "/")
	return group
}

// Add appends a group's offsets that count or, if a store is named, all in that
// store. It names damaged nodes in Problems.
func (b *Backup) Add(g *groupview.Group, only groupview.Store) {
	offsets, store := map[kafka.TopicPartition]int64{}, groupview.Store("")
	storage := g.Storage()
	if only == groupview.ZooKeeper || only == "" && storage != znodes.KafkaStorage {
		b.problem(g.ZooKeeper.Strays)
		for _, tp := range kafka.Sorted(g.ZooKeeper.Offsets) {
			if node := g.ZooKeeper.Offsets[tp]; node.Err == nil {
				offsets[tp] = node.Offset
			} else {
				b.problem(node.Err)
			}
		}
	}
	switch only {
	case groupview.Kafka:
		offsets, store = g.Kafka.Offsets, groupview.Kafka
	case "":
		for tp, o := range g.Offsets() {
			if o.Store != groupview.Kafka {
				continue
			}
			// Where both stores are written, the file is of use to Kafka's own tool too.
			if offsets[tp] = o.Value; o.Other != o.Value || storage == znodes.KafkaStorage {
				store = groupview.Kafka
			}
		}
	}
	var topic string
	var unfit error // why topic cannot stand in a file
	for _, tp := range kafka.Sorted(offsets) {
		o := Offset{zkoffsets.Entry{Group: g.ID, Topic: tp.Topic, Partition: tp.Partition, Offset: offsets[tp]}, store}
		if tp.Topic != topic {
			topic, unfit = tp.Topic, o.check()
			b.problem(unfit)
		}
		if unfit == nil {
			b.Offsets = append(b.Offsets, o)
		}
	}
	if only != groupview.Kafka {
		for _, node := range g.ZooKeeper.Foreign {
			b.Nodes = append(b.Nodes, Node{node.Path, node.Data})
		}
	}
}

func (b *Backup) problem(err error) {
	if err != nil {
		b.Problems = append(b.Problems, strings.Split(err.Error(), "\n")...)
	}
}

// Groups lists, in order, the groups of which it holds anything.
func (b *Backup) Groups() []string {
	var groups []string
	for _, o := range b.Offsets {
		if len(groups) == 0 || groups[len(groups)-1] != o.Group {
			groups = append(groups, o.Group)
		}
	}
	for _, n := range b.Nodes {
		groups = append(groups, n.Group())
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// line returns the entry as it stands in a file.
func (o Offset) line() zkoffsets.Entry {
	if o.Store == groupview.Kafka {
		o.Group = escape(o.Group)
	}
	return o.Entry
}

func (o Offset) check() error { return zkoffsets.WriteExport(io.Discard, []zkoffsets.Entry{o.line()}) }

// escape turns any name into one that a node could have.
func escape(group string) string {
	if strings.Trim(group, ".") == "" {
		return "%" + group
	}
	return url.PathEscape(group)
}

// Text returns the file.
func (b *Backup) Text() []byte {
	var plain, extra bytes.Buffer
	var declared *string
	for _, o := range b.Offsets {
		out := &plain
		if o.Store == groupview.Kafka {
			if out = &extra; declared == nil || *declared != o.Group {
				fmt.Fprintf(out, "%skafka %q\n", version1, o.Group)
				declared = &o.Group
			}
		}
		fmt.Fprintf(out, "%s:%d\n", o.line().Path(), o.Offset)
	}
	for _, n := range b.Nodes {
		fmt.Fprintf(&extra, "%snode %q %q\n", version1, n.Path, n.Data)
	}
	if extra.Len() > 0 {
		plain.WriteByte('\n')
	}
	return append(plain.Bytes(), extra.Bytes()...)
}
