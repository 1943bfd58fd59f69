package fetch

import "time"

// A broker enforces a quota over a window of about ten seconds. Up to Kafka 1.1 it
// holds back an answer that exceeds the quota, for as long as it takes to make up
// for it: minutes for a few megabytes on a small quota, far beyond the socket's
// timeout. From 2.0 it answers at once with nothing, and names a time for which
// it will ignore the connection; a request for more than the window allows never
// succeeds. The cure for both is to ask for less.
//
// No client is told its quota. So the limit on a request starts small, doubles
// with each full answer that was not throttled, and falls with each that was.

const (
	firstLimit  = 256 << 10
	quotaWindow = 10 * time.Second
	// A delay of up to shortDelay only paces us, unless a whole window brings nothing.
	shortDelay = time.Second
	// A connection that would be ignored for longer than longDelay is closed.
	longDelay = 5 * time.Second
	// throttledFor is how long after a delay we still call ourselves throttled,
	// and quotaMemory how long a silence is put down to the quota.
	throttledFor = 5 * time.Second
	quotaMemory  = time.Minute
)

// quota is what is known of one broker's quota.
type quota struct {
	limit       int // on the bytes of one request
	pausedUntil time.Time
	servedAt    time.Time // the last answer with messages
	// since and until span the present or last run of throttled answers.
	since, until time.Time
}

func newQuota() *quota { return &quota{limit: firstLimit} }

func (f *fetcher) requestLimit() int {
	if f.version == 0 { // quotas came with version 1
		return maxRequestBytes
	}
	return f.quota.limit
}

func (q *quota) throttles(now time.Time) bool { return now.Before(q.until) }
func (q *quota) remembers(now time.Time) bool { return now.Before(q.until.Add(quotaMemory)) }

// observe takes in an answer, and reports whether to close its connection.
func (q *quota) observe(now time.Time, asked int, r result) (hangUp bool) {
	if r.bytes > minProbe {
		q.servedAt = now
	}
	if r.throttle == 0 {
		if r.bytes >= q.limit/2 {
			q.limit = min(2*q.limit, maxRequestBytes)
		}
		return false
	}
	if !q.throttles(now) {
		q.since = now
	}
	if r.throttle > shortDelay || r.refused() && now.Sub(q.servedAt) > quotaWindow {
		// The delay is to the window as the excess is to what the window allows.
		allowed := float64(quotaWindow) / float64(quotaWindow+r.throttle)
		q.limit = max(int(float64(min(q.limit, asked))*allowed/2), minAsk)
	}
	pause := time.Duration(0)
	if r.version >= versionClientWaits {
		// A refused request is not counted against us, so a smaller one need not wait.
		if pause, hangUp = r.throttle, r.throttle > longDelay; hangUp {
			pause = shortDelay
		}
	}
	q.pausedUntil = latest(q.pausedUntil, now.Add(pause))
	q.until = latest(q.until, now.Add(pause+throttledFor))
	return hangUp
}

// timedOut allows for a quota that held an answer back beyond the timeout.
func (q *quota) timedOut() { q.limit = max(min(q.limit, firstLimit)/4, minAsk) }
