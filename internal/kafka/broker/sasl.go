package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/login"
)

var errLoginHangUp = errors.New("the broker hung up, as some do on a wrong user name or password")

// SASL is a login.
type SASL struct {
	// Mechanism is PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, GSSAPI or OAUTHBEARER.
	Mechanism      string
	User, Password string
	// Kerberos serves GSSAPI.
	Kerberos *login.Kerberos
	// Token is called for each OAUTHBEARER login, which sends Extensions with it.
	Token      func(context.Context) (string, error)
	Extensions map[string]string
}

// String leaves the password out.
func (s SASL) String() string {
	if s.User == "" {
		return s.Mechanism
	}
	return fmt.Sprintf("%s as user %q", s.Mechanism, s.User)
}

// GoString leaves the password out.
func (s SASL) GoString() string { return s.String() }

// LogValue leaves the password out.
func (s SASL) LogValue() slog.Value { return slog.StringValue(s.String()) }

func (s SASL) mechanism() (sasl.Mechanism, error) {
	switch name := strings.ToUpper(s.Mechanism); {
	case name == "PLAIN":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case name == "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case name == "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	case name == "GSSAPI" && s.Kerberos != nil:
		return s.Kerberos, nil
	case name == "OAUTHBEARER" && s.Token != nil:
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := s.Token(ctx)
			return oauth.Auth{Token: token, Extensions: s.Extensions}, err
		}), nil
	}
	return nil, fmt.Errorf("%w: SASL mechanism %q is unknown or has no credentials", errOptions, s.Mechanism)
}

func (s SASL) refused(reason string) error {
	return fmt.Errorf("%w for %s: %s", ErrAuthentication, s, reason)
}

// credentials names what the broker has judged.
func (s SASL) credentials() string {
	switch {
	case s.Kerberos != nil:
		return "Kerberos ticket (do the clocks agree, and are sasl.kerberos.service.name and the broker's host name those in its keytab?)"
	case s.Token != nil:
		return "token"
	}
	return "user name or password"
}

// Renew logs in again on a connection from Dial, if the broker has set a limit
// to the login and that is near. No request may be on its way. After an error
// the connection is of no use.
func (c *Cluster) Renew(ctx context.Context, conn net.Conn) error {
	w, ok := conn.(*wire)
	if !ok || w.renewAt.IsZero() || time.Now().Before(w.renewAt) {
		return nil
	}
	ctx, cancel := c.bound(ctx, c.opts.Timeout)
	defer cancel()
	if err := w.SetDeadline(time.Time{}); err != nil {
		return err
	}
	return c.authenticate(ctx, w)
}

// authenticate logs in, if the options ask for that.
func (c *Cluster) authenticate(ctx context.Context, w *wire) error {
	s := c.opts.SASL
	if s.Mechanism == "" {
		return nil
	}
	version, err := w.versions.Pick(kmsg.SASLHandshake, 1)
	if err != nil && s.Kerberos != nil {
		return c.authenticateBare(ctx, w)
	} else if err != nil {
		return s.refused("brokers before 0.10 do not have this mechanism")
	}
	offer, err := exchange[*kmsg.SASLHandshakeResponse](ctx, w, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: strings.ToUpper(s.Mechanism)})
	if err != nil {
		return fmt.Errorf("SASL handshake: %w", err)
	}
	switch code := kafka.Code(offer.ErrorCode); {
	case code == kafka.UnsupportedSASLMechanism:
		return s.refused("the broker offers only " + strings.Join(offer.SupportedMechanisms, ", "))
	case code == kafka.IllegalSASLState:
		return s.refused("this listener does not use SASL; see security.protocol")
	case code != kafka.NoError:
		return s.refused(CodeError(code).Error())
	case version == 0:
		return c.authenticateBare(ctx, w)
	}
	return s.converse(ctx, w, func(token []byte, _ bool) ([]byte, error) { return s.sendToken(ctx, w, token) })
}

// authenticateBare serves brokers before 1.0, which take tokens with no request
// around them, and do not answer a last one.
func (c *Cluster) authenticateBare(ctx context.Context, w *wire) error {
	return c.opts.SASL.converse(ctx, w, func(token []byte, last bool) ([]byte, error) {
		frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...)
		if last {
			defer context.AfterFunc(ctx, w.close)()
			return nil, w.write(ctx, frame)
		}
		return w.roundTrip(ctx, frame, nil)
	})
}

// converse trades tokens with the broker until the mechanism is content.
func (s SASL) converse(ctx context.Context, w *wire, send func(token []byte, last bool) ([]byte, error)) error {
	mechanism, err := s.mechanism()
	if err != nil {
		return err
	}
	session, token, err := mechanism.Authenticate(ctx, w.host())
	if errors.Is(err, login.ErrUnavailable) || err != nil && ctx.Err() != nil {
		return fmt.Errorf("SASL login for %s: %w", s, interrupted(ctx, err))
	}
	for done := false; err == nil && (!done || len(token) > 0); {
		var challenge []byte
		challenge, err = send(token, done)
		switch {
		case errors.Is(err, io.EOF) && s.Kerberos != nil:
			return fmt.Errorf("%w for %s: %w or a wrong %s", ErrAuthentication, s, errLoginHangUp, s.credentials())
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w for %s: %w", ErrAuthentication, s, errLoginHangUp)
		case err != nil || done:
			return err
		}
		done, token, err = session.Challenge(challenge)
	}
	if err != nil {
		return fmt.Errorf("%w for %s: %w", ErrAuthentication, s, err)
	}
	return nil
}

func (s SASL) sendToken(ctx context.Context, w *wire, token []byte) ([]byte, error) {
	version, _ := w.versions.Pick(kmsg.SASLAuthenticate, 1) // version 0 if it is not listed
	sent := time.Now()
	resp, err := exchange[*kmsg.SASLAuthenticateResponse](ctx, w, &kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: token})
	if err != nil {
		return nil, fmt.Errorf("SASL login for %s: %w", s, err)
	}
	if resp.ErrorCode != 0 {
		// The broker's own text is left out: it may quote what we sent.
		return nil, s.refused("the broker refused the " + s.credentials())
	}
	w.renewAt = time.Time{}
	if life := time.Duration(min(resp.SessionLifetimeMillis, math.MaxInt32)) * time.Millisecond; life > 0 {
		w.renewAt = sent.Add(life * 4 / 5)
	}
	return resp.SASLAuthBytes, nil
}
