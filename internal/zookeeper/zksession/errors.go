package zksession

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
)

// Refusals: the request changed nothing.
var (
	ErrNoNode      = errors.New("no such node")
	ErrNodeExists  = errors.New("the node already exists")
	ErrBadVersion  = errors.New("the node has another version")
	ErrNotEmpty    = errors.New("the node has children")
	ErrNoAuth      = errors.New("the node's ACL does not allow it")
	ErrInvalidPath = errors.New("invalid path")
	ErrTooLarge    = errors.New("the request is larger than ZooKeeper accepts")
	ErrTooOld      = errors.New("zkconsumer needs ZooKeeper 3.4 or later to join a group or to write")
)

var (
	// ErrOutcomeUnknown marks a write that was sent and not answered, so it may
	// have been applied. A write that fails with any other error was not.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
	// ErrEnded matches every reason for which a session is over.
	ErrEnded = errors.New("the ZooKeeper session has ended")
	// ErrExpired is ErrEnded for any reason but Close.
	ErrExpired = fmt.Errorf("%w: it expired", ErrEnded)
	// ErrAuthFailed says that the server refused the credentials.
	ErrAuthFailed = errors.New("the server refused the credentials")
	// ErrNoChroot says that the path at the end of the connect string is missing.
	ErrNoChroot = errors.New("does not exist")

	errClosed         = fmt.Errorf("%w: it was closed", ErrEnded)
	errConnectionLost = errors.New("the connection was lost")
)

// Error is the failure of one call.
type Error struct {
	Op   string
	Path string // without the chroot
	// Index is the position of the refused operation in a multi, otherwise -1.
	Index int
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("ZooKeeper %s %s: %v", e.Op, e.Path, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// FailedOp returns the position of the operation for which a multi was refused,
// or -1 if err says no such thing.
func FailedOp(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Index
	}
	return -1
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Op: op, Path: path, Index: -1, Err: err}
}

// translate turns the library's errors into this package's.
func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrNoNode):
		return ErrNoNode
	case errors.Is(err, zk.ErrNodeExists):
		return ErrNodeExists
	case errors.Is(err, zk.ErrBadVersion):
		return ErrBadVersion
	case errors.Is(err, zk.ErrNotEmpty):
		return ErrNotEmpty
	case errors.Is(err, zk.ErrNoAuth):
		return ErrNoAuth
	case errors.Is(err, zk.ErrAuthFailed):
		return ErrAuthFailed
	case errors.Is(err, zk.ErrSessionExpired):
		return ErrExpired
	case errors.Is(err, zk.ErrInvalidACL):
		return errors.New("the server refused the ACL: a secure ACL needs an authenticated session")
	case errors.Is(err, zk.ErrConnectionClosed), errors.Is(err, zk.ErrNoServer),
		errors.Is(err, zk.ErrClosing), errors.Is(err, zk.ErrSessionMoved):
		return errConnectionLost
	}
	return err
}
