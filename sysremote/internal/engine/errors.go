package engine

import (
	"errors"
	"fmt"
)

// An engine's errors name the database, the cause and the remedy in one line.
// Those that callers tell apart wrap one of these.
var (
	// ErrBusy means that the database stayed locked by somebody else.
	ErrBusy = errors.New("the database stays locked")
	// ErrRetry means that a transaction from Begin met one of the application's, and must
	// be rolled back. Run again on the same DB, it soon succeeds. It is also an [ErrBusy].
	ErrRetry = fmt.Errorf("%w", ErrBusy)
	// ErrRowLocked means that the application keeps a row locked that was to be written. The rest
	// of the database is free. It is also an [ErrBusy].
	ErrRowLocked = fmt.Errorf("%w", ErrBusy)
	// ErrReplaced means that another file has taken the database's place since the work began.
	// The next transaction is on that file. It is also an [ErrRetry].
	ErrReplaced error = replacedError{}
	// ErrFull means that the database's disk has no room. The work itself is not to blame.
	ErrFull = errors.New("the disk is full")
	// ErrPassword means that the server has not taken the password, or the lack of one.
	ErrPassword = errors.New("the password was refused")
	// ErrNotFetched means that a [Batch] is gathering, and has yet to fetch what was asked for.
	ErrNotFetched = errors.New("it has not been fetched yet")
	// ErrLockHeld means that another agent holds a lock.
	ErrLockHeld = errors.New("another agent is at work")
)

type replacedError struct{}

func (replacedError) Error() string { return "the file was replaced while it was in use; run again" }
func (replacedError) Unwrap() error { return ErrRetry }

// A ConstraintError says that the database has refused a row or a value, which breaks a constraint
// or does not fit its type. The transaction goes on.
type ConstraintError struct {
	// Duplicate is set if another row has the same key or unique value, or one that an exclusion constraint sets against it.
	Duplicate bool
	// Reason is in the database's own words.
	Reason string
}

func (e *ConstraintError) Error() string { return e.Reason }

// AsConstraintError returns the one that err is or wraps, or nil.
func AsConstraintError(err error) *ConstraintError {
	refusal, _ := errors.AsType[*ConstraintError](err)
	return refusal
}

// A PrivilegeError says that a peer's changes cannot be applied until the agent's user is granted something.
type PrivilegeError struct {
	// Err is the whole of it in one line. Cause and Remedy are its parts, for a status.
	Err           error
	Cause, Remedy string
}

func (e *PrivilegeError) Error() string { return e.Err.Error() }

// An AddressError says that a database's name cannot be used, so that nothing was opened. It never quotes a secret.
type AddressError struct{ Reason string }

func (e *AddressError) Error() string { return e.Reason }
