// Package fetch finds the leaders of partitions and fetches from them into the
// streams' bounded queues.
//
// # Promises
//
// Each partition's data arrives in order, without gap or repeat, across changes
// of leader. A log that is no longer the one that was read is noticed, and the
// reader is sent back (position.go). Failures are retried for ever, and listed
// while they last (trouble.go). A full stream, a partition without a leader and a
// slow or silent broker each hold up only their own partitions.
//
// Memory follows the streams' budgets, not the number of partitions or brokers
// (credit.go). Responses are parsed as they arrive, and each partition's part is
// allocated once or discarded.
//
// # The parts
//
// The scheduler makes every decision. It is a state machine without I/O, clock
// or goroutine: events go in with the time, and requests come out of its flush.
// The Manager holds it under one mutex, and runs a goroutine for each connection
// and each lookup. Those only send, parse and report back.
//
// # The life of a partition
//
//	lost → locating → waiting → granted → fetching → caughtUp ⇄ polling
//	          ↓          ↑ ↑________________|                     |
//	       seeking       |________________________________________|
//
// A partition that may be behind is waiting in its stream's line, whatever its
// broker. When the stream has room, the first in line is granted some as credit,
// and is fetched on a catch-up connection, which never asks the broker to wait.
//
// A partition that has caught up is part of its broker's long poll, and holds no
// credit. If data comes while its stream is full, the data is dropped and the
// partition gets in line. A poll in flight cannot be changed, so a partition that
// catches up meanwhile is covered by short polls until the next long poll takes
// it over. Busy partitions among many quiet ones stay in the short polls, so that
// the broker need not look at the quiet ones for each message.
//
// Any error makes a partition lost, and its leader is looked up again. One that
// needs the bounds of its log is seeking.
package fetch
