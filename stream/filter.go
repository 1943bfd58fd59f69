package stream

// TopicFilter chooses topics by a regular expression in Java's dialect, which
// must match the whole name. As in the JVM consumer, spaces and surrounding
// quotes are dropped and a comma means "|", so "orders, clicks" is a list.
// The connector checks the expression when it creates the streams.
type TopicFilter struct {
	// Pattern is the regular expression.
	Pattern string
	// Exclude chooses the topics that do not match.
	Exclude bool
}

// Whitelist chooses the topics that match pattern.
func Whitelist(pattern string) TopicFilter { return TopicFilter{Pattern: pattern} }

// Blacklist chooses the topics that do not match pattern.
func Blacklist(pattern string) TopicFilter { return TopicFilter{Pattern: pattern, Exclude: true} }
