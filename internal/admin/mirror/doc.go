// Package mirror copies topics from one cluster to another, compares the two,
// and moves consumer groups between them.
//
// It keeps no state beside the data. Every copy carries its offset on the source,
// its origin, in a header. So the last copy in a target partition says where
// copying goes on, and since origins ascend, a search in the target's log
// translates an offset.
//
// # Exactly once
//
// Reading the last copy is not enough, because a request of a killed or frozen
// mirror can land after its successor has looked. All mirrors therefore write as
// one and the same idempotent producer, and each takes its next sequence number
// from the log that it has just read. A leader appends a batch only if its number
// is the next, which turns every write into "append, unless the log has grown".
// Of two writers that saw the same log one wins, and the other reads it again.
//
// Transactions would fence as well, but they leave a killed mirror's aborted
// copies in the log, and consumers read those unless they are told not to.
//
// A broker forgets a producer whose last message has a timestamp older than
// producer.id.expiration.ms, and then takes any number. A request that is still
// on its way at such a moment is appended out of turn. The origins then step
// back, the mirror goes on from there, and messages repeat. None is lost.
package mirror
