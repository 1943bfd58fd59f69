package txnlog

import (
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestReadsARealLog(t *testing.T) {
	server := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{})
	began, nodes := time.Now().Truncate(time.Millisecond), server.Znodes()
	for _, data := range []string{"1", "2"} {
		if err := nodes.Put("/a", data); err != nil {
			t.Fatal(err)
		}
	}
	set := &zk.SetDataRequest{Path: "/a", Data: []byte("3"), Version: -1}
	if _, err := nodes.Conn.Multi(set, &zk.CheckVersionRequest{Path: "/missing"}); err == nil {
		t.Fatal("the check of a missing node passed")
	}
	if _, err := nodes.Conn.Multi(&zk.CheckVersionRequest{Path: "/a", Version: 1}, set, &zk.DeleteRequest{Path: "/a", Version: -1}); err != nil {
		t.Fatal(err)
	}
	session := nodes.Conn.SessionID()
	nodes.Conn.Close()

	want := []string{"create /a 1", "set /a 2", "set /a 3", "delete /a ", "close  "}
	var got []string
	for deadline := time.Now().Add(time.Minute); len(got) < len(want) && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		changes, err := Read(server.Servers[0].DataDir())
		if err != nil {
			t.Fatal(err)
		}
		got = nil
		for _, c := range changes {
			if c.Session != session || c.At.Before(began) || c.At.After(time.Now()) {
				t.Fatalf("%+v is not of session %d since %v", c, session, began)
			}
			got = append(got, fmt.Sprintf("%s %s %s", c.Kind, c.Path, c.Data))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// logOf returns a data directory in which each zxid is the expiry of the session of that number.
func logOf(t *testing.T, zxids ...uint64) string {
	be, file := binary.BigEndian, make([]byte, 16)
	for _, zxid := range zxids {
		body := be.AppendUint64(be.AppendUint64(be.AppendUint32(be.AppendUint64(nil, zxid), 0), zxid), 0)
		body = be.AppendUint32(body, 1<<32+opCloseSession)
		file = be.AppendUint32(be.AppendUint64(file, uint64(adler32.Checksum(body))), uint32(len(body)))
		file = append(append(file, body...), 'B')
	}
	file = append(file, 0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 99, 5) // a torn record
	dir := filepath.Join(t.TempDir(), "version-2")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "log.1"), file, 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(dir)
}

func TestTakesWhatAMajorityLogged(t *testing.T) {
	const first, second = 1 << 32, 2 << 32
	deposed := logOf(t, first+1, first+2, second+2)
	changes, err := Read(deposed, logOf(t, first+1, second+1, second+2), logOf(t, first+1, second+1))
	var got []int64
	for _, c := range changes {
		if c.Kind == Expire {
			got = append(got, c.Session)
		}
	}
	if want := []int64{first + 1, second + 1, second + 2}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %x, %v; want %x", got, err, want)
	}
	if _, err := Read(logOf(t, 1, 3)); err == nil || !strings.Contains(err.Error(), "between 0x1 and 0x3") {
		t.Errorf("a gap gave %v", err)
	}
}

func TestTakesWhatTheNextLeaderPassedOnBeforeASnapshot(t *testing.T) {
	const first, second = 1 << 32, 2 << 32
	leader, follower := logOf(t, first+1, first+2, second+1), logOf(t, first+1, second+1)
	if err := os.WriteFile(filepath.Join(follower, "version-2", "snapshot.100000002"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	changes, err := Read(leader, follower, logOf(t, first+1))
	if err != nil || len(changes) != 3 || changes[1].Session != first+2 {
		t.Errorf("got %+v, %v", changes, err)
	}
}
