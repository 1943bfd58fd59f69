package mutants

import "slices"

var mutants = slices.Concat(leases, ticks, fence, done, commits, credit, logs, phases, keys)

const (
	group       = "internal/group"
	kafkamember = "internal/group/kafkamember"
	kafkastore  = "internal/group/kafkaoffsets"
	migrate     = "internal/group/migrate"
	zkmember    = "internal/group/zkmember"
	offsetnodes = "internal/zookeeper/offsetnodes"
	fetch       = "internal/kafka/fetch"
	runner      = "connector/runner"
	queue       = "internal/queue"
	connector   = "connector"
	stream      = "stream"
	sim         = "test/sim"
)

// in puts a file and the package that must catch them into mutants.
func in(file, by string, mutants ...edit) (all []mutant) {
	for _, e := range mutants {
		all = append(all, mutant{e.name, file, e.from, e.to, by})
	}
	return all
}

type edit struct{ name, from, to string }

var leases = slices.Concat(
	in(group+"/lease.go", group,
		edit{"a lease never lapses", "return int64(time.Since(origin)+d) < l.until.Load()", "return l.until.Load() != math.MinInt64"},
		edit{"a late renewal shortens the lease", "max(l.until.Load(), int64(until.Sub(origin)))", "int64(until.Sub(origin))"}),
	in(group+"/claim.go", group,
		edit{"a claim outlives its lease", "context.WithCancel(lease.ctx)", "context.WithCancel(context.Background())"}),
	in(queue+"/read.go", stream,
		edit{"a hand-out ignores the lease", " && q.cursor.sink.claim.Lease().Valid()", ""}),
	in(queue+"/run.go", stream,
		edit{"a run ignores the lease", " && r.leaseCache.Valid(r.claim.Lease())", ""},
		edit{"a run ignores a lost claim", " && !r.claim.Lost()", ""},
		edit{"a run ignores a cancelled context", "ctx.Err() == nil && ", ""},
		edit{"a run goes on after the mutex was taken", "r.left.Swap(0)", "r.left.Load()"}),
	in(zkmember+"/lease.go", sim,
		edit{"an answered probe counts as a touch", "later(e.touched, handshake)", "later(c.sent, handshake)"}),
	in(zkmember+"/lease.go", zkmember,
		edit{"a touch is proved without waiting for a ping", "timeout/4 + timeout/50", "time.Duration(0)"},
		edit{"a sync counts as a commit of the quorum", "if committed {", "if true {"},
		edit{"the quorum is dated by the answer", "e.committed = c.sent", "e.committed = c.answered"}),
	in(kafkamember+"/session.go", kafkamember,
		edit{"the lease ignores the rebalance timeout", "earlier(s.heard.Add(s.timeout), s.calm.Add(s.rebalanceTimeout))", "s.heard.Add(s.timeout)"},
		edit{"the lease outlasts the session", ".Add(-s.timeout / 10)", ".Add(s.timeout / 10)"}),
	in(kafkamember+"/heartbeat.go", kafkamember,
		edit{"a loading coordinator revives a lapsed lease", "if beat.confirm || !m.lapsed(now) {", "if true {"},
		edit{"a heartbeat is dated by its answer", "m.session.renew(beat.sent, false)", "m.session.renew(now, false)"}),
)

var ticks = in(group+"/leasecache.go", group,
	edit{"the tick counter is trusted for ever", " && now-g.tick < trustedTicks", ""},
	edit{"the ticks vouch for another lease", "g.lease == l && ", "g.lease != nil && "},
	edit{"the ticks vouch for a lease with no margin", "l.validFor(cacheMargin)", "l.validFor(0)"},
	edit{"the ticks are trusted for a second", "trustedTicks = 1 << 18", "trustedTicks = 1 << 32"},
)

var fence = slices.Concat(
	in("internal/zookeeper/znodes/fence.go", offsetnodes,
		edit{"a commit ignores the owner node", "zksession.CheckOp(g.Owner(tp), claimedVersion), ", ""},
		edit{"a commit takes a JVM member's node for ours", "zksession.CheckOp(g.Owner(tp), claimedVersion)", "zksession.CheckOp(g.Owner(tp), zksession.AnyVersion)"},
		edit{"a commit ignores the epoch", ", zksession.CheckOp(g.Epoch(tp), epoch)}", "}"},
		edit{"a commit ignores that epochs were removed", "zksession.CheckOp(g.Epochs(), stat.Version)", "zksession.CheckOp(g.Epochs(), zksession.AnyVersion)"}),
	in("internal/zookeeper/znodes/fence.go", zkmember,
		edit{"a release ignores the epoch", "{zksession.CheckOp(g.Epoch(tp), epoch), ", "{"},
		edit{"a release deletes a JVM member's node", "zksession.DeleteOp(g.Owner(tp), claimedVersion)", "zksession.DeleteOp(g.Owner(tp), zksession.AnyVersion)"}),
	in(offsetnodes+"/store.go", offsetnodes,
		edit{"a lost claim commits to ZooKeeper", "case c.Lost():", "case false:"},
		edit{"a fenced claim goes on", "\t\t\tc.Lose()\n", ""}),
	in(zkmember+"/session.go", connector,
		edit{"a deleted owner node leaves the claim", "\t\t\t\tclaim.Lose()\n", ""}),
	in(kafkastore+"/store.go", kafkastore,
		edit{"a lapsed lease commits to Kafka", "!claim.Lease().Valid():", "false:"}),
	in(kafkamember+"/machine.go", kafkamember,
		edit{"claims survive a generation that the member missed", "generation > m.id.Generation+1 && m.lapsed(now)", "false"}),
)

var done = slices.Concat(
	in(queue+"/segment.go", stream,
		edit{"the message in hand is done", "return s.pending[s.head].offset\n", "return s.pending[s.head].offset + 1\n"},
		edit{"an ack finishes the messages before it", "if i == 0 {\n\t\ts.finish(0)", "if true {\n\t\ts.finish(i)"},
		edit{"a run finishes the message that it hands out", "pending{offset: offset}", "pending{offset: offset + 1}"},
		edit{"reading on finishes what the handover gave up", "if s.retired {\n\t\treturn\n\t}", ""},
		edit{"an ack from before a seek counts", "case p.segment != s:", "case false:"},
		edit{"going back forgets the unfinished messages below", "n, _ := s.find(offset)\n\tnext :=", "n := 0\n\tnext :="}),
	in(queue+"/commitpoint.go", stream,
		edit{"a commit passes an unacked message", "s.partition.frozen || s.partition.queue.opts.Mode == AckManual", "s.partition.frozen"},
		edit{"a commit covers what the handover gave up", "s.partition.frozen || s.partition.queue.opts.Mode == AckManual", "s.partition.queue.opts.Mode == AckManual"}),
	in(queue+"/read.go", stream,
		edit{"a cancelled read finishes the message in hand", "\t\tq.abandon()\n\t\treturn err", "\t\tq.finishInHand()\n\t\treturn err"},
		edit{"leaving the loop finishes the message in hand", "q.looping = false\n\tq.abandon()", "q.looping = false\n\tq.finishInHand()"}),
	in(queue+"/partition.go", stream,
		edit{"delivery begins before the start is stored", "!p.opened || p.unstored ||", "!p.opened ||"}),
	in(queue+"/sink.go", stream,
		edit{"a reset overtakes queued messages", "it.jump != nil && s.outstanding == 0", "it.jump != nil"}),
)

var commits = slices.Concat(
	in(connector+"/handover.go", connector,
		edit{"a handover does not wait for messages in hand", "if !o.Wait(ctx) && !o.Claim().Lost() {", "if false {"},
		edit{"a handover does not commit", "return l.committer.last(ctx, kept)", "return nil"}),
	in(connector+"/autocommit.go", connector,
		edit{"a timed commit lowers a higher offset", "case !present.Found || ", "case true || "},
		edit{"a timed commit undoes a seek back", "point.Segment == o.committed.Segment && ", ""}),
	in(connector+"/open.go", connector,
		edit{"an added partition starts at its end", "case op.claim.Added, op.stored", "case op.stored"},
		edit{"an offset that cannot be read passes for none", "if stored[tp].Err == nil {", "if true {"}),
	in(connector+"/open.go", sim,
		edit{"expired offsets pass for a new group", "case op.claim.Added, op.stored.Vanished && reset != 0:", "case op.claim.Added:"}),
)

var credit = slices.Concat(
	in(fetch+"/credit.go", fetch,
		edit{"promised room counts as free", "st.budget.Room() - st.covered", "st.budget.Room()"},
		edit{"credit is never given back", "s.stir(p.stream).lend(p, -p.credit, p.ahead)", "s.stir(p.stream)"},
		edit{"an answer needs no credit", "if size <= p.credit {", "if true {"},
		edit{"the allowance has no end", "return st.ahead+size <= allowance && st.ahead+size-st.free() <= int64(s.opts.FetchSize)+allowance", "return true"},
		edit{"a silent broker keeps its credit", "req.late || req.lateAt.IsZero() ||", "true ||"}),
	in(queue+"/queue.go", stream,
		edit{"a queued chunk takes no room", "q.budget.Add(-it.cost())\n\tq.signal()", "q.signal()"}),
)

var logs = slices.Concat(
	in(fetch+"/leaders.go", fetch,
		edit{"a new leader's log is not checked", "s.now, p.landmark.HasEntry, false", "s.now, false, false"}),
	in(fetch+"/position.go", fetch,
		edit{"an audit that tells nothing ends all doubt", "if !p.newer.HasEntry {", "if !p.newer.HasEntry || true {"},
		edit{"a replaced log is not reported", "Landmark: l}, Replaced: how}", "Landmark: l}, Replaced: errors.Unwrap(how)}"}),
)

var keys = slices.Concat(
	in(runner+"/fill.go", sim,
		edit{"a message passes an earlier one of its key", "if l.job == j {", "if true {"}),
	in(runner+"/work.go", sim,
		edit{"a failed message is done", "\t\tif err != nil {\n\t\t\tr.reporter.tellOfFailure", "\t\tif false {\n\t\t\tr.reporter.tellOfFailure"}),
	in(runner+"/handover.go", runner,
		edit{"a handover leaves gaps behind handled messages", "s.trim(p, p.highest)", "s.trim(p, -1)"}),
)

var phases = slices.Concat(
	in(migrate+"/phase.go", migrate,
		edit{"a member leaves its side with claims", "case s.claims > 0:", "case false:"},
		edit{"a switch skips the copy", "sideEmptied}:   znodes.CopyingToKafka", "sideEmptied}:   znodes.InKafka"},
		edit{"members read during the copy", "case znodes.InKafka:", "case znodes.InKafka, znodes.CopyingToKafka:"}),
	in(migrate+"/obstacle.go", migrate,
		edit{"the copy begins while a member is left", "case len(left.who) == 0:", "case len(left.who) <= 1:"}),
	in(migrate+"/member.go", migrate,
		edit{"a claim ignores a new marker", "marker.groupVersion)", "zksession.AnyVersion)"}),
	in(migrate+"/copy.go", migrate,
		edit{"a copier writes after the phase has changed", "zksession.CheckOp(g.ID.Marker(), m.Stat.Version)", "zksession.CheckOp(g.ID.Marker(), zksession.AnyVersion)"}),
	in(migrate+"/advance.go", migrate,
		edit{"a stale step overwrites the marker", "data, old.Stat.Version)", "data, zksession.AnyVersion)"},
		edit{"the barrier rises beside a member", "append(ops, empty...)", "append(ops, empty[:0]...)"}),
	in(migrate+"/plan.go", migrate,
		edit{"a rollback leaves Kafka unsealed", " || seal != s.sealed[tp]", ""}),
)
