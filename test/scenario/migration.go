package scenario

// migrationScenarios start in ZooKeeper, and need brokers that have a coordinator.
var migrationScenarios = map[string]func(*Scene){
	"offsets in ZooKeeper": func(s *Scene) { thereAndBack(s) },
	"offsets in Kafka":     func(s *Scene) { thereAndBack(s, "offsets.storage=kafka", "dual.commit.enabled=false") },
	"dual commit":          func(s *Scene) { thereAndBack(s, "offsets.storage=kafka") },
	"new file":             dropZooKeeper,
}

// Only the moves commit, and still nothing repeats.
func thereAndBack(s *Scene, storage ...string) {
	s.CreateTopic(4)
	properties := append([]string{NoTimedCommit}, storage...)
	a, b := s.Join(properties...), s.Join(properties...)
	for _, move := range []string{"switch", "rollback"} {
		s.Settle(a, b)
		s.Produce(10)
		s.ExpectAllOnce()
		s.cluster.migrate(s.T, s.Topic, move)
		s.AwaitCommits(a)
	}
	s.Settle(a, b)
	s.Produce(10)
	s.ExpectAllOnce()
}

// After the switch, a member with the new file takes over from one with the old.
func dropZooKeeper(s *Scene) {
	s.CreateTopic(4)
	old := s.Join(NoTimedCommit)
	s.Produce(10)
	s.ExpectAllOnce()
	s.cluster.migrate(s.T, s.Topic, "switch")
	s.Produce(10)
	successor := s.JoinWith(s.cluster.kafkaConfig(s.T, s.Topic))
	s.Settle(old, successor)
	s.Leave(old)
	s.Produce(10)
	s.AwaitCommits(successor)
	s.ExpectAllOnce()
}
