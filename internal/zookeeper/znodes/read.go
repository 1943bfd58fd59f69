package znodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// ErrNoBrokers says that ZooKeeper lists no live broker.
var ErrNoBrokers = errors.New("no brokers found in ZooKeeper")

// Brokers returns the live brokers in order of id. Readable ones are returned
// beside an error about the others. With none, the error matches ErrNoBrokers.
func Brokers(ctx context.Context, s *zksession.Session) ([]Broker, error) {
	names, err := children(ctx, s, BrokersPath)
	if err != nil {
		return nil, err
	}
	var brokers []Broker
	var problems []error
	for i, node := range s.GetAll(ctx, below(BrokersPath, names)) {
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		id, err := ParseNumber(names[i])
		var b Broker
		if err = cmp.Or(node.Err, err); err == nil {
			b, err = DecodeBroker(id, node.Data)
		}
		if err != nil {
			problems = append(problems, err)
			continue
		}
		brokers = append(brokers, b)
	}
	if len(brokers)+len(problems) == 0 {
		return nil, noBrokers(ctx, s)
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, errors.Join(problems...)
}

// noBrokers tells a cluster that is down from a wrong chroot.
func noBrokers(ctx context.Context, s *zksession.Session) error {
	if used, _, err := s.Exists(ctx, BrokersPath); err == nil && used {
		return fmt.Errorf("%w at %s: none is running, or the cluster has another chroot", ErrNoBrokers, s.Ensemble())
	}
	return fmt.Errorf("%w at %s: %s is missing; the chroot (as in host:2181/kafka) must be the one in the brokers' zookeeper.connect",
		ErrNoBrokers, s.Ensemble(), BrokersPath)
}

// BrokerAddrs returns host:port of each live broker that has a listener for
// the security protocol. It fails only if there is none.
func BrokerAddrs(ctx context.Context, s *zksession.Session, protocol string) ([]string, error) {
	return ListenerAddrs(ctx, s, protocol, "")
}

// ListenerAddrs is BrokerAddrs for the listener with the given name, if any.
func ListenerAddrs(ctx context.Context, s *zksession.Session, protocol, listener string) ([]string, error) {
	brokers, problem := Brokers(ctx, s)
	var addrs []string
	for _, b := range brokers {
		if addr, err := b.ListenerAddr(protocol, listener); err != nil {
			problem = cmp.Or(problem, err)
		} else {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, problem
	}
	return addrs, nil
}

// Topics lists all topics by name, internal ones included.
func Topics(ctx context.Context, s *zksession.Session) ([]string, error) {
	return children(ctx, s, TopicsPath)
}

// Groups lists all groups by name.
func Groups(ctx context.Context, s *zksession.Session) ([]string, error) {
	return children(ctx, s, ConsumersPath)
}

// Partitions lists the partitions of each topic in order, leaving out topics
// that do not exist. Readable topics are returned beside an error about others.
func Partitions(ctx context.Context, s *zksession.Session, topics ...string) (map[string][]int32, error) {
	partitions := make(map[string][]int32, len(topics))
	var problems []error
	for i, node := range s.GetAll(ctx, below(TopicsPath, topics)) {
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		if node.Err != nil {
			problems = append(problems, node.Err)
		} else if t, err := DecodeTopic(node.Data); err != nil {
			problems = append(problems, fmt.Errorf("topic %q: %w", topics[i], err))
		} else {
			partitions[topics[i]] = t.Partitions()
		}
	}
	return partitions, joined(ctx, s, problems)
}

// PartitionStates reads the state of each partition, leaving out those that
// have none yet. Readable states are returned beside an error about others.
func PartitionStates(ctx context.Context, s *zksession.Session, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]PartitionState, error) {
	paths := make([]string, len(partitions))
	for i, tp := range partitions {
		paths[i] = PartitionStatePath(tp)
	}
	states := make(map[kafka.TopicPartition]PartitionState, len(partitions))
	var problems []error
	for i, node := range s.GetAll(ctx, paths) {
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		if node.Err != nil {
			problems = append(problems, node.Err)
		} else if state, err := DecodePartitionState(node.Data); err != nil {
			problems = append(problems, fmt.Errorf("%q: %w", paths[i], err))
		} else {
			states[partitions[i]] = state
		}
	}
	return states, joined(ctx, s, problems)
}

// Member is one registered consumer.
type Member struct {
	ID string
	Registration
	// Session is the ZooKeeper session that holds the registration.
	Session int64
	// Registered is the transaction that created it.
	Registered int64
	// Err says why Registration is empty. It names the member.
	Err error
}

// Members returns a group's members in order of id, unreadable ones included.
func Members(ctx context.Context, s *zksession.Session, g Group) ([]Member, error) {
	ids, err := children(ctx, s, g.IDs())
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == BarrierID })
	var members []Member
	for i, node := range s.GetAll(ctx, below(g.IDs(), ids)) {
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		m := Member{ID: ids[i], Session: node.Stat.EphemeralOwner, Registered: node.Stat.Czxid, Err: node.Err}
		if m.Err == nil {
			m.Registration, m.Err = DecodeRegistration(node.Data)
		}
		if m.Err != nil {
			m.Err = fmt.Errorf("member %q: %w", m.ID, m.Err)
			if err := cmp.Or(ctx.Err(), s.Err()); err != nil {
				return nil, err
			}
		}
		members = append(members, m)
	}
	return members, nil
}

// Owners returns the thread id in each of a group's owner nodes. Readable ones
// are returned beside an error about the others.
func Owners(ctx context.Context, s *zksession.Session, g Group) (map[kafka.TopicPartition]string, error) {
	topics, err := children(ctx, s, g.Owners())
	if err != nil {
		return nil, err
	}
	partitions, paths, problems := partitionNodes(ctx, s, g.Owners(), topics)
	owners := make(map[kafka.TopicPartition]string, len(paths))
	for i, node := range s.GetAll(ctx, paths) {
		if node.Err == nil {
			owners[partitions[i]] = string(node.Data)
		} else if !errors.Is(node.Err, zksession.ErrNoNode) {
			problems = append(problems, node.Err)
		}
	}
	return owners, joined(ctx, s, problems)
}

// partitionNodes lists the nodes parent/TOPIC/PARTITION of the given topics.
func partitionNodes(ctx context.Context, s *zksession.Session, parent string, topics []string) (partitions []kafka.TopicPartition, paths []string, problems []error) {
	dirs := below(parent, topics)
	for i, node := range s.ChildrenAll(ctx, dirs) {
		if node.Err != nil && !errors.Is(node.Err, zksession.ErrNoNode) {
			problems = append(problems, node.Err)
		}
		for _, name := range node.Children {
			n, err := ParseNumber(name)
			if err != nil {
				problems = append(problems, fmt.Errorf("below %q: %w", dirs[i], err))
				continue
			}
			partitions = append(partitions, kafka.TopicPartition{Topic: topics[i], Partition: n})
			paths = append(paths, dirs[i]+"/"+name)
		}
	}
	return partitions, paths, problems
}

// children treats a missing node as one without children.
func children(ctx context.Context, s *zksession.Session, path string) ([]string, error) {
	names, _, err := s.Children(ctx, path)
	if errors.Is(err, zksession.ErrNoNode) {
		return nil, nil
	}
	return names, err
}

func below(parent string, names []string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = parent + "/" + name
	}
	return paths
}

// joined reports the end of the context or session once, not once per node.
func joined(ctx context.Context, s *zksession.Session, problems []error) error {
	if len(problems) == 0 {
		return nil
	}
	return cmp.Or(ctx.Err(), s.Err(), errors.Join(problems...))
}
