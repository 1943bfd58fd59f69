package config

import (
	"slices"
	"strings"
)

// noEffect lists Kafka's own keys that change nothing here, by the reason. A
// key that ends in a dot stands for all that begin with it.
var noEffect = []struct {
	kind   Kind
	reason string
	keys   []string
}{
	{Unknown, "it is a producer's property", []string{
		"serializer.class", "key.serializer.class", "key.serializer", "value.serializer", "partitioner.",
		"metadata.broker.list", "producer.type", "request.required.acks", "acks", "retries", "batch.size", "linger.ms",
		"compression.", "batch.num.messages", "queue.buffering.max.ms", "message.max.bytes", "buffer.memory",
		"delivery.timeout.ms", "enable.idempotence", "max.block.ms", "max.in.flight.requests.per.connection",
		"max.request.size", "metadata.max.idle.ms", "transaction.timeout.ms", "transactional.id",
	}},
	{Unknown, "decoders are chosen in code, with stream.Decode", []string{"key.deserializer", "value.deserializer"}},

	{Ignored, "checksums are always verified", []string{"check.crcs"}},
	{Ignored, "a consumer never creates topics", []string{"allow.auto.create.topics"}},
	{Ignored, "only the classic group protocol is supported", []string{"group.protocol", "group.remote.assignor", "share.acknowledgement.mode"}},
	{Ignored, "Java classes cannot be loaded", []string{"interceptor.classes", "metric.reporters"}},
	{Ignored, "Java classes cannot be loaded; a program can set Config.TLS", []string{"ssl.engine.factory.class", "security.providers", "ssl.provider"}},
	{Ignored, "Java classes cannot be loaded; a program can set Config.TokenSource", []string{
		"sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class",
		"sasl.oauthbearer.jwt.retriever.class",
	}},
	{Ignored, "only the client credentials grant is built in; a program can set Config.TokenSource", []string{"sasl.oauthbearer.assertion."}},
	{Ignored, "a member leaves its group at shutdown, unless it has a group.instance.id", []string{"internal.leave.group.on.close"}},

	{Unneeded, "ssl.enabled.protocols chooses between TLS 1.2 and 1.3", []string{"ssl.protocol", "zookeeper.ssl.protocol"}},
	{Unneeded, "it chooses a part of Java's TLS", []string{"ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation"}},
	{Unneeded, "a ticket or token is renewed when a connection needs it", []string{
		"sasl.kerberos.kinit.cmd", "sasl.kerberos.min.time.before.relogin", "sasl.kerberos.ticket.renew.", "sasl.login.refresh.",
	}},
	{Unneeded, "it is the broker that validates a token", []string{
		"sasl.oauthbearer.clock.skew.seconds", "sasl.oauthbearer.expected.", "sasl.oauthbearer.jwks.",
		"sasl.oauthbearer.jwt.validator.class", "sasl.oauthbearer.scope.claim.name", "sasl.oauthbearer.sub.claim.name",
	}},
	{Unneeded, "the pause between attempts grows by itself", []string{
		"retry.backoff.ms", "retry.backoff.max.ms", "reconnect.backoff.ms", "reconnect.backoff.max.ms", "sasl.login.retry.backoff.",
	}},
	{Unneeded, "socket.timeout.ms (request.timeout.ms) bounds connecting and logging in", []string{
		"socket.connection.setup.", "sasl.login.connect.timeout.ms", "sasl.login.read.timeout.ms",
	}},
	{Unneeded, "each call ends with its context", []string{"default.api.timeout.ms"}},
	{Unneeded, "a connection that the broker has closed is replaced", []string{"connections.max.idle.ms"}},
	{Unneeded, "every address of a host name is tried, and names are used as they are written", []string{"client.dns.lookup"}},
	{Unneeded, "bootstrap.servers is always asked again when the known brokers fail", []string{"metadata.recovery."}},
	{Unneeded, "the system sizes the send buffer", []string{"send.buffer.bytes"}},
	{Unneeded, "metrics go to Config.Metrics", []string{
		"metrics.num.samples", "metrics.recording.level", "metrics.sample.window.ms", "auto.include.jmx.reporter", "enable.metrics.push",
	}},
	{Unneeded, "it is Kafka Streams' own", []string{"internal.throw.on.fetch.stable.offset.unsupported"}},
}

// asWeDo matches the values of ignored keys that ask for what happens anyway.
var asWeDo = map[string]func(value string) bool{
	"check.crcs":               is("true"),
	"allow.auto.create.topics": is("false"),
	"group.protocol":           is("classic"),
	"interceptor.classes":      is(""),
	"metric.reporters":         is(""),
	"sasl.login.callback.handler.class": func(class string) bool {
		return strings.HasSuffix(class, ".OAuthBearerLoginCallbackHandler") || strings.HasSuffix(class, ".JaasClientOauthLoginCallbackHandler")
	},
}

func is(want string) func(string) bool {
	return func(value string) bool { return strings.EqualFold(value, want) }
}

// explainNoEffect reports whether key is one of Kafka's, and if so says why it
// has no effect.
func (r *resolver) explainNoEffect(key string) bool {
	for _, group := range noEffect {
		if !plainKey.MatchString(key) || !slices.ContainsFunc(group.keys, func(known string) bool {
			return key == known || strings.HasSuffix(known, ".") && strings.HasPrefix(key, known)
		}) {
			continue
		}
		if same := asWeDo[key]; same != nil && same(r.raw(key)) {
			r.warn(Unneeded, key, "not needed: this is what happens anyway")
		} else {
			r.warn(group.kind, key, "ignored: %s", group.reason)
		}
		return true
	}
	return false
}
