package fetch

import (
	"net"
	"testing"
	"time"
)

// A read of a large chunk waits for a batch of bytes. On a slow link it must make do with
// less, and a later small read must not wait for one at all.
func TestReadMakesDoWithLessThanABatch(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	peer, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()

	c := &socket{conn: conn, lowWater: 1, patience: 20 * time.Second}
	for _, size := range []int{2 * readBatchBytes, readBuffer, 2 * readBatchBytes} {
		// The bytes must come while the read waits, or it would just take them.
		slow := time.AfterFunc(readBatchWait/4, func() { _, _ = peer.Write([]byte("few")) })
		n, err := c.Read(make([]byte, size))
		slow.Stop()
		if n != len("few") || err != nil {
			t.Fatalf("a read of %d bytes gave %d, %v; want the 3 that were sent", size, n, err)
		}
	}
}
