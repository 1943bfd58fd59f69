// Package runner calls a function for each message, or for each batch, as a
// member of a consumer group:
//
//	err := runner.Each(ctx, cfg, runner.Options{Topics: []string{"orders"}, Workers: 64},
//		func(ctx context.Context, m stream.Message) error {
//			return store(ctx, m.Key, m.Value)
//		})
//
// A message is done only when the handler has returned nil for it, and no commit
// passes a message that is not done. After an error or a panic the handler is
// called again, with a growing pause, by default for ever. Meanwhile later
// messages of the same key wait, and all others go on.
//
// The runner sets ack.mode, auto.commit.enable and consumer.timeout.ms itself, and
// logs a warning if the Config says otherwise. docs/runner.md is the guide.
package runner
