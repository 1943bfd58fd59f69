package queue

import "slices"

// With borrowed buffers, a chunk's memory goes back to the fetchers once all its
// messages are done. That happens only as a read begins, so that a value lasts
// until then in every ack mode. A buffer that is in any doubt, after a seek, a
// handover or a long wait for an ack, is left to the collector instead.

// maxLoans bounds the buffers that wait for their messages to be done.
const maxLoans = 16

// loan is the buffer of a chunk whose messages have all been handed out.
type loan struct {
	buffer  *[]byte
	segment *Segment
	end     int64 // the offset after the last of them
}

func (q *Queue) noteLoan(buffer *[]byte, segment *Segment) {
	if len(q.loans) == maxLoans {
		q.loans = slices.Delete(q.loans, 0, 1)
	}
	q.loans = append(q.loans, loan{buffer, segment, segment.last})
}

func (q *Queue) returnLoans() {
	for len(q.loans) > 0 {
		if l := q.loans[0]; !l.segment.retired {
			if l.segment.done() < l.end {
				return
			}
			q.opts.Buffers.Put(l.buffer)
		}
		q.loans = slices.Delete(q.loans, 0, 1)
	}
}
