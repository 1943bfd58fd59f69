package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

var (
	// ErrClosed is the answer of a closed Cluster.
	ErrClosed = errors.New("the broker connections are closed")
	// ErrAuthentication means that the broker or their issuer refused our SASL credentials.
	ErrAuthentication = errors.New("SASL authentication failed")
	// ErrTLS means that one side refused the other's certificate or protocol.
	ErrTLS = errors.New("TLS failed")
	// ErrAuthorization means that an ACL denies the request.
	ErrAuthorization = errors.New("not authorized")
	// ErrUnsupported means that the broker lacks a request that is needed.
	ErrUnsupported = errors.New("the broker does not support this")

	errOptions = errors.New("bad broker settings")
)

// Fatal reports whether err is one that trying again cannot mend: refused
// credentials, a refused certificate, a denied request or bad Options.
func Fatal(err error) bool {
	return isAny(err, ErrAuthentication, ErrTLS, ErrAuthorization, errOptions) || denied(err) || tlsRefusal(err)
}

// CodeError turns a response's error code into an error, nil for none. It
// matches the kafka.Code, and ErrAuthorization if it is a denial.
func CodeError[C ~int16](code C) error {
	switch err := codeError(code); {
	case code == 0:
		return nil
	case denied(err):
		return fmt.Errorf("%w: %w", ErrAuthorization, err)
	default:
		return err
	}
}

// codeError matches sarama's error for the code too, which applications may
// test for, and has sarama's words for every code.
type codeError kafka.Code

func (e codeError) Error() string   { return sarama.KError(e).Error() }
func (e codeError) Unwrap() []error { return []error{kafka.Code(e), sarama.KError(e)} }

// answered reports whether err is a broker's own answer.
func answered(err error) bool {
	_, ok := errors.AsType[kafka.Code](err)
	return ok
}

func denied(err error) bool {
	return isAny(err, kafka.TopicAuthorizationFailed, kafka.GroupAuthorizationFailed,
		kafka.ClusterAuthorizationFailed, kafka.TransactionalIDAuthorizationFailed)
}

// tlsRefusal also looks at errors from reading, since under TLS 1.3 a server
// refuses a client certificate after the client's handshake is over.
func tlsRefusal(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return true
	}
	op, ok := errors.AsType[*net.OpError](err)
	if !ok || op.Op != "remote error" {
		return false
	}
	// crypto/tls does not export the type of a received alert.
	return slices.ContainsFunc([]string{"certificate", "handshake failure", "protocol version"},
		func(word string) bool { return strings.Contains(op.Err.Error(), word) })
}

// broken reports whether err comes from the connection, not from an answer.
func broken(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || isAny(err, io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, os.ErrDeadlineExceeded)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// interrupted names why ctx has ended, and the last failure before it did.
func interrupted(ctx context.Context, last error) error {
	if cause := context.Cause(ctx); cause != nil && !errors.Is(last, cause) {
		return fmt.Errorf("%w: %w", cause, last)
	}
	return last
}

// timeoutError is our own limit running out, as opposed to the caller's.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "no answer within " + time.Duration(e).String() }
func (e timeoutError) Unwrap() error { return os.ErrDeadlineExceeded }

// Summary joins errors into one line that names the first few and matches all.
// It returns nil for none.
func Summary(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	return summary(errs)
}

type summary []error

func (s summary) Unwrap() []error { return s }

func (s summary) Error() string {
	const shown = 3
	var texts []string
	for _, err := range s[:min(len(s), shown)] {
		texts = append(texts, err.Error())
	}
	if len(s) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(s)-shown))
	}
	return strings.Join(texts, "; ")
}
