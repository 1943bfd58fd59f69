// Package stream is what an application reads: [KafkaStream], its messages and
// positions, topic filters and decoders. Streams come from package connector.
//
// For "call this function for each message", with retries and workers, package
// connector/runner is shorter and cannot be used in a way that loses a message.
//
// A stream carries the messages of some partitions, each partition in order.
// Read it from one goroutine at a time:
//
//	for m, err := range s.Messages(ctx) {
//		if err != nil {
//			log.Print(err)
//			continue
//		}
//		handle(m)
//	}
//
// # When a message is done
//
// Timed, rebalance and shutdown commits cover only messages that are done, so
// a crash repeats messages and loses none. The property ack.mode says when
// that is:
//
//   - next, the default: when the message is acked, or its stream is asked for
//     more by the loop's next turn, Next, NextBatch or HasNext. Peek, a call with
//     a cancelled context and leaving the loop finish nothing. If you could not
//     handle a message, call PutBack before you read on.
//   - manual: when it is acked. A partition's offset never passes an unacked
//     message. Use this if you collect messages or pass them on.
//   - delivery: when it is handed out, as in the JVM consumer. A crash can lose it.
package stream
