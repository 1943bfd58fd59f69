package groupview

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// Export is the offsets that some groups keep in ZooKeeper.
type Export struct {
	// Offsets is in order of group, topic and partition.
	Offsets []zkoffsets.Entry `json:"offsets"`
	// Problems name damaged nodes, and named groups that have no offsets.
	Problems []string `json:"problems"`
}

// ReadExport reads the given groups, or else all. It fails if ZooKeeper does.
func ReadExport(ctx context.Context, s *zksession.Session, groups []string) (Export, error) {
	named := len(groups) > 0
	if !named {
		var err error
		if groups, err = znodes.Groups(ctx, s); err != nil {
			return Export{}, err
		}
	}
	export := Export{Offsets: []zkoffsets.Entry{}, Problems: []string{}}
	problem := func(err error) {
		if err != nil {
			export.Problems = append(export.Problems, strings.Split(err.Error(), "\n")...)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(groups))) {
		offsets, err := znodes.Offsets(ctx, s, znodes.Group(name))
		if named && err == nil && len(offsets) == 0 {
			err = cmp.Or(znodes.RequireGroup(ctx, s, znodes.Group(name)),
				fmt.Errorf("the group '%s' has no offsets in ZooKeeper; it may keep them in Kafka", name))
		}
		if stale := znodes.RequireInZooKeeper(ctx, s, znodes.Group(name)); stale != nil {
			offsets, err = nil, stale
		}
		if err := cmp.Or(ctx.Err(), s.Err()); err != nil {
			return Export{}, err
		}
		problem(err)
		var topic string
		var unfit error // why topic cannot stand in a file
		for _, tp := range kafka.Sorted(offsets) {
			e := zkoffsets.Entry{Group: name, Topic: tp.Topic, Partition: tp.Partition, Offset: offsets[tp].Offset}
			if tp.Topic != topic {
				topic, unfit = tp.Topic, zkoffsets.WriteExport(io.Discard, []zkoffsets.Entry{e})
				problem(unfit)
			}
			if problem(offsets[tp].Err); offsets[tp].Err == nil && unfit == nil {
				export.Offsets = append(export.Offsets, e)
			}
		}
	}
	return export, nil
}
