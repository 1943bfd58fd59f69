package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

var errLoginHangUp = errors.New("the broker hung up, as some do on a wrong user name or password")

// SASL is a login. Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
type SASL struct{ Mechanism, User, Password string }

// String leaves the password out.
func (s SASL) String() string { return fmt.Sprintf("%s as user %q", s.Mechanism, s.User) }

// GoString leaves the password out.
func (s SASL) GoString() string { return s.String() }

// LogValue leaves the password out.
func (s SASL) LogValue() slog.Value { return slog.StringValue(s.String()) }

func (s SASL) mechanism() (sasl.Mechanism, error) {
	switch strings.ToUpper(s.Mechanism) {
	case "PLAIN":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("%w: SASL mechanism %q is not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", errOptions, s.Mechanism)
}

func (s SASL) refused(reason string) error {
	return fmt.Errorf("%w for %s: %s", ErrAuthentication, s, reason)
}

func (c *Cluster) authenticate(ctx context.Context, conn net.Conn, versions Versions) error {
	login := c.opts.SASL
	mechanism, err := login.mechanism()
	if err != nil {
		return err
	}
	version, err := versions.Pick(kmsg.SASLHandshake, 1)
	if err != nil {
		return login.refused("brokers before 0.10 do not have this mechanism")
	}
	offer, err := exchange[*kmsg.SASLHandshakeResponse](ctx, c.newWire(conn), &kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism.Name()})
	if err != nil {
		return fmt.Errorf("SASL handshake: %w", err)
	}
	switch code := kafka.Code(offer.ErrorCode); code {
	case kafka.NoError:
	case kafka.UnsupportedSASLMechanism:
		return login.refused("the broker offers only " + strings.Join(offer.SupportedMechanisms, ", "))
	case kafka.IllegalSASLState:
		return login.refused("this listener does not use SASL; see security.protocol")
	default:
		return login.refused(code.Error())
	}
	send := c.sendToken
	if version == 0 {
		send = sendBareToken
	}
	session, token, err := mechanism.Authenticate(ctx, conn.RemoteAddr().String())
	for done := false; err == nil && !done; {
		var challenge []byte
		challenge, err = send(ctx, conn, token)
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("%w for %s: %w", ErrAuthentication, login, errLoginHangUp)
		} else if err != nil {
			return err
		}
		done, token, err = session.Challenge(challenge)
	}
	if err != nil {
		return login.refused(err.Error())
	}
	return nil
}

func (c *Cluster) sendToken(ctx context.Context, conn net.Conn, token []byte) ([]byte, error) {
	resp, err := exchange[*kmsg.SASLAuthenticateResponse](ctx, c.newWire(conn), &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token})
	if err != nil {
		return nil, fmt.Errorf("SASL login for %s: %w", c.opts.SASL, err)
	}
	if resp.ErrorCode != 0 {
		// The broker's own text is left out: it may quote what we sent.
		return nil, c.opts.SASL.refused("the broker refused the user name or password")
	}
	return resp.SASLAuthBytes, nil
}

// sendBareToken serves brokers before 1.0.
func sendBareToken(ctx context.Context, conn net.Conn, token []byte) ([]byte, error) {
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...)
	return (&wire{socket: conn}).roundTrip(ctx, frame, nil)
}
