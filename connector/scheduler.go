package connector

import "time"

// schedule makes the timed commits, and stores at once the offset of a
// partition that waits for that. A commit that fails is tried again soon, not
// an interval later.
func (c *ZookeeperConsumerConnector) schedule() {
	var tick <-chan time.Time
	if c.settings.AutoCommit {
		ticker := time.NewTicker(c.settings.AutoCommitInterval)
		defer ticker.Stop()
		tick = ticker.C
	}
	var (
		pause backoff
		retry <-chan time.Time
	)
	which := startsOnly
	for {
		select {
		case <-tick:
			which = everyChange
		case <-c.committer.started:
		case <-retry:
		case <-c.running.Done():
			return
		}
		ctx, cancel := c.step()
		err := c.committer.automatic(ctx, c.holdings.live(), which)
		cancel()
		if err == nil {
			which = startsOnly
		} else if c.running.Err() == nil {
			c.reporter.report(err)
		}
		retry = pause.after(err)
		c.progress.fire()
	}
}
