package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/config/properties"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

const maxBytes = 64 << 20

// Read takes a file as Text writes it, or a Backup in JSON. It checks all of it,
// and returns nothing beside an error.
func Read(r io.Reader) (*Backup, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	read := readLines
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		read = readJSON
	}
	b, err := read(text)
	if err != nil {
		return nil, err
	}
	seen := map[string]string{}
	b.Nodes = slices.DeleteFunc(b.Nodes, func(n Node) bool {
		earlier, repeated := seen[n.Path]
		if repeated && earlier != string(n.Data) {
			err = fmt.Errorf("the node %s has two different contents; keep one", n.Path)
		}
		seen[n.Path], err = string(n.Data), errors.Join(err, n.check())
		return repeated
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// readText returns a file in any common encoding, with plain line feeds.
func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", fmt.Errorf("the file is larger than %d MB; split it", maxBytes>>20)
	}
	text, err := properties.Decode(data)
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text), err
}

// check keeps a file from writing anything but a foreign node of a group.
func (n Node) check() error {
	g := znodes.Group(n.Group())
	if !strings.HasPrefix(n.Path, g.Root()+"/") || zksession.CheckPath(n.Path) != nil {
		return fmt.Errorf("the node %.100q does not lie below a group", n.Path)
	}
	own := slices.ContainsFunc([]string{g.IDs(), g.Owners(), g.Epochs(), g.Marker()}, func(root string) bool {
		return strings.HasPrefix(n.Path+"/", root+"/")
	})
	if rest, ok := strings.CutPrefix(n.Path+"/", g.Offsets()+"/"); ok {
		_, name, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
		_, notPartition := znodes.ParseNumber(name)
		own = name == "" || notPartition == nil
	}
	if own {
		return fmt.Errorf("the node %.100q belongs to the group's members", n.Path)
	}
	return nil
}

func readLines(text string) (*Backup, error) {
	entries, err := zkoffsets.ReadExport(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	b, inKafka, number := new(Backup), map[string]string{}, 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, directive) {
			continue
		}
		var name, data string
		if _, err := fmt.Sscanf(line, version1+"kafka %q", &name); err == nil {
			inKafka[escape(name)] = name
		} else if _, err := fmt.Sscanf(line, version1+"node %q %q", &name, &data); err == nil {
			b.Nodes = append(b.Nodes, Node{name, []byte(data)})
		} else {
			return nil, fmt.Errorf("line %d: %.60q is damaged, or needs a later release of zkconsumer", number, line)
		}
	}
	for _, e := range entries {
		o := Offset{Entry: e}
		if name, ok := inKafka[e.Group]; ok {
			o.Group, o.Store = name, groupview.Kafka
		}
		b.Offsets = append(b.Offsets, o)
	}
	return b, nil
}

// readJSON takes one object or several. Pointers tell a missing number from 0.
func readJSON(text string) (*Backup, error) {
	b, seen := new(Backup), map[Offset]int64{}
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var object struct {
			Backup
			Offsets []struct {
				Group, Topic string
				Partition    *int32
				Offset       *int64
				Store        groupview.Store
			} `json:"offsets"`
		}
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return b, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is not the JSON of offsets export --json: %w", err)
		}
		b.Nodes, b.Problems = append(b.Nodes, object.Nodes...), append(b.Problems, object.Problems...)
		for i, e := range object.Offsets {
			if e.Partition == nil || e.Offset == nil || !slices.Contains([]groupview.Store{"", groupview.ZooKeeper, groupview.Kafka}, e.Store) {
				return nil, fmt.Errorf("offset %d of the list needs a partition and an offset, and its store must be zookeeper or kafka", i+1)
			}
			key := Offset{Entry: zkoffsets.Entry{Group: e.Group, Topic: e.Topic, Partition: *e.Partition}}
			o := key
			if o.Offset = *e.Offset; e.Store == groupview.Kafka {
				o.Store = e.Store
			}
			if err := o.check(); err != nil {
				return nil, fmt.Errorf("offset %d of the list: %w", i+1, err)
			}
			if earlier, repeated := seen[key]; !repeated {
				seen[key], b.Offsets = o.Offset, append(b.Offsets, o)
			} else if earlier != o.Offset {
				return nil, fmt.Errorf("%s is both %d and %d; keep one", o.Path(), earlier, o.Offset)
			}
		}
	}
}
