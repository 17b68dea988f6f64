package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// The server's error codes that are told apart.
const (
	codeUnique        = "23505"
	codeExclusion     = "23P01"
	codeSerialization = "40001"
	codeDeadlock      = "40P01"
	codeLockTimeout   = "55P03"
	codeInUse         = "55006"
	codePassword      = "28P01"
	codeNoRight       = "42501"
	codeNoDatabase    = "3D000"
	codeDiskFull      = "53100"
	codeTooMany       = "53300"
	codeLimit         = "53400"
	codeReadOnly      = "25006"
	codeRowTooLarge   = "54000"

	codeDependedOn     = "2BP01"
	codeUntranslatable = "22P05"
)

// An explainedError is an error in an operator's words. Its kind is one of the engine's errors, or nil.
type explainedError struct {
	text        string
	kind, cause error
}

func (f *explainedError) Error() string        { return f.text }
func (f *explainedError) Unwrap() error        { return f.cause }
func (f *explainedError) Is(target error) bool { return f.kind != nil && errors.Is(f.kind, target) }

func (sv *server) newError(kind, cause error, text string) error {
	return &explainedError{text: sv.name + ": " + strings.Join(strings.Fields(text), " "), kind: kind, cause: cause}
}

func (sv *server) retry(why string) error {
	return sv.newError(engine.ErrRetry, nil, why+"; try again later")
}

func serverError(err error) *pgconn.PgError {
	answer, _ := errors.AsType[*pgconn.PgError](err)
	return answer
}

func hasCode(err error, code string) bool {
	answer := serverError(err)
	return answer != nil && answer.Code == code
}

// explain gives an error of the client library its kind and its remedy. Others it leaves alone.
func (sv *server) explain(err error) error {
	if _, explained := errors.AsType[*explainedError](err); explained || err == nil {
		return err
	}
	answer := serverError(err)
	switch {
	case answer == nil && unreachable(err):
		return sv.newError(engine.ErrBusy, err, "the server is out of reach ("+rootCause(err)+"); nothing is lost, so try again later")
	case answer == nil:
		if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
			return sv.newError(nil, err, "no connection can be made ("+rootCause(err)+"); check the URL, its sslmode and its certificates")
		}
		return err
	}
	kind, remedy := sv.diagnose(answer)
	// What a caller has put in front of the server's words is kept.
	text := answer.Message
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		text = strings.Replace(err.Error(), answer.Error(), answer.Message, 1)
	}
	if remedy != "" {
		text += "; " + remedy
	}
	return sv.newError(kind, err, text)
}

//nolint:revive,staticcheck // The error is a result, not a failure.
func (sv *server) diagnose(answer *pgconn.PgError) (kind error, remedy string) {
	switch code := answer.Code; {
	case code == codeSerialization, code == codeDeadlock:
		return engine.ErrRetry, "the application keeps writing the same rows, so try again later"
	case code == codeLockTimeout:
		return engine.ErrBusy, "another agent or an open transaction is in the way, so try again later, or raise --busy-timeout"
	case code == codeInUse, code == codeTooMany, code[:2] == "08", code[:2] == "57":
		return engine.ErrBusy, "nothing is lost, so try again later"
	case code == codeDiskFull:
		return engine.ErrFull, "free some space on the server's disk, then run again"
	case code == codePassword:
		return engine.ErrPassword, "check the user and the password in the URL, PGPASSWORD or ~/.pgpass, and the server's pg_hba.conf"
	case code[:2] == "28":
		return nil, "check the user and the password in the URL, and the server's pg_hba.conf"
	case code == codeNoDatabase:
		return nil, "check the URL, or run: CREATE DATABASE " + quote(cmp.Or(sv.config.Database, sv.config.User)) + " OWNER " + sv.user()
	case code == codeReadOnly:
		return nil, "connect to the primary server, as a user who may write"
	case code == codeNoRight:
		return nil, "connect as the user who owns the tables and ran dbremote init"
	}
	return nil, answer.Hint
}

func unreachable(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.Timeout(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, errNoAnswer)
}

// rootCause leaves out the client library's account of each address that it tried.
func rootCause(err error) string {
	if several, ok := err.(interface{ Unwrap() []error }); ok && len(several.Unwrap()) > 0 {
		return rootCause(several.Unwrap()[0])
	}
	if inner := errors.Unwrap(err); inner != nil {
		return rootCause(inner)
	}
	return err.Error()
}

// constraintErrorOf returns nil unless err says that the server has refused a value or a row.
func constraintErrorOf(err error) *engine.ConstraintError {
	if refusal, ok := errors.AsType[*engine.ConstraintError](err); ok {
		return refusal
	}
	answer := serverError(err)
	if answer == nil {
		return nil
	}
	switch class := answer.Code[:2]; {
	case class == "22", class == "23", class == "44", class == "P0", answer.Code == codeRowTooLarge:
	case answer.Code != codeNoRight && class == "42" && (answer.Position == 0 || answer.Where != ""):
		// Some types, such as tsquery and regclass, report a bad value as they would a bad statement.
	default:
		return nil
	}
	reason := answer.Message
	duplicate := answer.Code == codeUnique || answer.Code == codeExclusion
	if duplicate && answer.Detail != "" {
		reason += ": " + answer.Detail
	}
	return &engine.ConstraintError{Duplicate: duplicate, Reason: reason}
}

// anyAsConstraintError turns any error of the server's into a constraint error, unless it is temporary:
// a lock, a full disk, a shutdown.
func anyAsConstraintError(err error) error {
	answer := serverError(err)
	if answer == nil || ddl.IsTransient(answer) {
		return err
	}
	return &engine.ConstraintError{Reason: strings.Join(strings.Fields(answer.Message), " ")}
}

// statementError blames a person's statement for an error, unless to try again may help.
func statementError(statement int, err error) error {
	answer := serverError(err)
	if answer == nil || errors.Is(err, engine.ErrBusy) || errors.Is(err, engine.ErrFull) {
		return err
	}
	return &engine.StatementError{Statement: statement, Reason: strings.Join(strings.Fields(answer.Message), " ")}
}

// errorf returns an error that names the database.
func (sv *server) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", sv.name, fmt.Errorf(format, args...))
}
