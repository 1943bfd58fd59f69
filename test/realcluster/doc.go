// Package realcluster runs real ZooKeeper and Kafka servers, and Kafka's JVM
// clients, for tests and benchmarks.
//
// Servers listen on loopback ports that stay theirs across restarts, keep their
// data in a temporary directory, and die with the process that started them.
// Maven fetches their jars once into the user's cache directory.
//
// A test package shares its servers:
//
//	var kafka08 = realcluster.Share(realcluster.Options{Version: realcluster.Kafka08})
//
//	func TestMain(m *testing.M) { os.Exit(realcluster.Run(m)) }
//
//	func TestRead(t *testing.T) {
//		c := kafka08.Get(t) // starts on first use; skips under -short or without Java
//		topic := c.NewTopic(t, 4)
//		c.Fill(t, topic, 0, 100)
//		// connect to c.Connect() or c.Addrs()
//	}
//
// A test that breaks servers gets its own from New or NewZooKeeper. Other
// programs call Start or StartZooKeeper, and Close.
//
// Every wait for a server ends after two minutes even if its context does not.
package realcluster
