package sqlite

import (
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// unlessRefused drops a [*engine.ConstraintError], for a caller to which that only means that no row was found or written.
func unlessRefused(err error) error {
	if engine.AsConstraintError(err) != nil {
		return nil //nolint:nilerr // That is the purpose.
	}
	return err
}

// asRefusal turns an error that blames a statement into the contract's error for that.
func asRefusal(err error) error {
	if reason, rejected := conn.Rejected(err); rejected {
		return &engine.ConstraintError{Reason: reason}
	}
	return err
}
