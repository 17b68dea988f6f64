package conn

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/engine"
)

// An Error is one that SQLite returned. Its text names the database, the cause and the remedy.
type Error struct {
	// Message is in SQLite's own words, on one line.
	Message string
	name    string
	code    int32
	errno   syscall.Errno
	running bool
}

func (c *Conn) failure(code int32) error {
	if code == lib.SQLITE_OK {
		return nil
	}
	return c.describe(code)
}

func (c *Conn) describe(code int32) *Error {
	message := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, libc.GoString(lib.Xsqlite3_errmsg(c.tls, c.db)))
	return &Error{Message: message, name: c.name, code: code, errno: syscall.Errno(lib.Xsqlite3_system_errno(c.tls, c.db))}
}

func (c *Conn) misuse(message string) error {
	return &Error{Message: message, name: c.name, code: lib.SQLITE_MISUSE}
}

func (c *Conn) noMemory() error { return &Error{name: c.name, code: lib.SQLITE_NOMEM} }

func (e *Error) primary() int32 { return e.code & 0xff }

func (e *Error) busy() bool {
	return e.primary() == lib.SQLITE_BUSY || e.primary() == lib.SQLITE_PROTOCOL
}

func (e *Error) Error() string { return e.name + ": " + e.explain() }

// full also recognizes a full disk behind an I/O error, as when a WAL index cannot grow.
func (e *Error) full() bool {
	system := e.primary() == lib.SQLITE_IOERR || e.primary() == lib.SQLITE_CANTOPEN
	return e.primary() == lib.SQLITE_FULL || system && (e.errno == syscall.ENOSPC || e.errno == syscall.EDQUOT)
}

func (e *Error) explain() string {
	if e.full() {
		return engine.ErrFull.Error() + "; free some space there and in the folder for temporary files, then run again"
	}
	switch e.primary() {
	case lib.SQLITE_BUSY, lib.SQLITE_PROTOCOL:
		return engine.ErrBusy.Error() + " by another program; try again when it has ended its transaction"
	case lib.SQLITE_NOTADB:
		return "the file is not a SQLite database, or is encrypted; name a plain SQLite file"
	case lib.SQLITE_CORRUPT:
		return "the database is damaged (" + e.Message + "); check it with PRAGMA integrity_check, or restore a backup"
	case lib.SQLITE_READONLY, lib.SQLITE_PERM:
		if e.code == lib.SQLITE_READONLY_DBMOVED {
			return "the file was moved or deleted while it was open; run again"
		}
		return "the database is read-only; give this user write permission on the file and its folder"
	case lib.SQLITE_CANTOPEN:
		return "the database or its journal cannot be opened" + e.system() + "; check this user's " +
			"permissions on the file and its folder"
	case lib.SQLITE_IOERR:
		return "reading or writing failed" + e.system() + "; check the disk, its free space and this user's limits, then run again"
	case lib.SQLITE_NOMEM:
		return "memory ran out; free some and run again"
	default:
		return e.Message
	}
}

func (e *Error) system() string {
	if e.errno == 0 {
		return ""
	}
	return " (" + e.errno.Error() + ")"
}

// Is makes a locked database an [engine.ErrBusy], and a full disk an [engine.ErrFull].
func (e *Error) Is(target error) bool {
	if e.code == lib.SQLITE_READONLY_DBMOVED {
		return target == engine.ErrReplaced || target == engine.ErrRetry || target == engine.ErrBusy
	}
	return target == engine.ErrFull && e.full() || target == engine.ErrBusy && e.busy()
}

// Rejected reports whether err blames a statement or its values rather than the
// file or the machine, and if so in what words.
func Rejected(err error) (reason string, ok bool) {
	e, ok := errors.AsType[*Error](err)
	if !ok || !slices.Contains([]int32{lib.SQLITE_ERROR, lib.SQLITE_CONSTRAINT, lib.SQLITE_MISMATCH}, e.primary()) {
		return "", false
	}
	return e.Message, true
}

// Refused returns err as the contract's error if a write failed because of its values, and otherwise nil.
func Refused(err error) *engine.ConstraintError {
	var e *Error
	if _, rejected := Rejected(err); !rejected || !errors.As(err, &e) || !e.running {
		return nil
	}
	duplicates := []int32{lib.SQLITE_CONSTRAINT_PRIMARYKEY, lib.SQLITE_CONSTRAINT_UNIQUE, lib.SQLITE_CONSTRAINT_ROWID}
	return &engine.ConstraintError{Duplicate: slices.Contains(duplicates, e.code), Reason: e.Message}
}

// DamagedVirtualTable reports whether a module has found its own tables at odds with a write, while the file is sound.
func DamagedVirtualTable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.code == lib.SQLITE_CORRUPT_VTAB
}

// NeedsRecovery reports whether a read-only connection found the journal of a writer that died.
func NeedsRecovery(err error) bool {
	var e *Error
	return errors.As(err, &e) && (e.code == lib.SQLITE_READONLY_ROLLBACK || e.code == lib.SQLITE_READONLY_RECOVERY)
}

// Damaged reports whether an error says that some of the database cannot be read.
func Damaged(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.primary() == lib.SQLITE_CORRUPT
}
