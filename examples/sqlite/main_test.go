package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("AS_PROGRAM") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestEachMessageIsStoredOnceThroughKills(t *testing.T) {
	const partitions, kills, perRound = 4, 6, 4000
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := connectortest.New(t, connectortest.WaitTimeout(time.Minute))
	cluster.CreateTopic("t", partitions)
	properties, path := filepath.Join(t.TempDir(), "consumer.properties"), filepath.Join(t.TempDir(), "t.db")
	must(os.WriteFile(properties, fmt.Appendf(nil, "zookeeper.connect=%s\ngroup.id=g\nzookeeper.session.timeout.ms=1000\n", cluster.ZooKeeperAddr()), 0o600))
	db, err := open(path)
	must(err)
	defer db.Close()
	_, err = db.Exec(schema)
	must(err)
	count := func(what string) (n int) {
		must(db.QueryRow("SELECT count(" + what + ") FROM messages").Scan(&n))
		return n
	}
	start := func() (kill func()) {
		cmd := exec.Command(os.Args[0], properties, "t", path)
		cmd.Env = append(os.Environ(), "AS_PROGRAM=1")
		must(cmd.Start())
		kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
		t.Cleanup(kill)
		return kill
	}

	members, total := [2]func(){start(), start()}, 0
	for round := range kills {
		before := count("*")
		for range perRound {
			cluster.Produce("t", int32(total%partitions), fmt.Sprint(total))
			total++
		}
		cluster.WaitFor("more rows", func() bool { return count("*") > before })
		members[round%2]()
		members[round%2] = start()
	}
	cluster.WaitFor("all rows", func() bool { return count("DISTINCT value") == total })
	if rows := count("*"); rows != total {
		t.Errorf("%d messages gave %d rows", total, rows)
	}
}
