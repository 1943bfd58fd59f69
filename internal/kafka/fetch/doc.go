// Package fetch finds the leaders of partitions and fetches from them into
// the streams' bounded queues. The connector drives it; applications have no
// need to import it.
//
// # Promises
//
// Each partition's data arrives in order, without gap or repeat, across changes
// of leader. Failures are retried for ever, and reported when they last. A full
// stream, a partition without a leader and a silent broker each hold up only
// their own partitions.
//
// Memory follows the streams' budgets, not the number of partitions. Responses
// are parsed as they arrive, and each partition's share is allocated once or
// discarded. No share may exceed 128 MiB, or the fetch size if that is larger.
//
// # How it fetches
//
// A partition that may be behind waits in its stream's line, whatever its
// broker. When the stream has room, the first in line is granted some of it and
// is fetched on one of its fetcher's two drain lanes, which never ask the broker
// to wait.
//
// A partition that has caught up is part of its fetcher's long poll, on the poll
// lane. If data comes while its stream is full, the data is dropped and the
// partition gets in line. A poll in flight cannot be changed, so a partition
// that catches up meanwhile is covered by short polls on the join lane, until
// the next long poll takes it over.
//
// Each lane has one connection, opened when first needed.
package fetch
