package postgres

import (
	"encoding/json"

	"github.com/jackc/pglogrepl"

	"example.org/dbremote/sysremote/internal/change"
)

// The first byte of each message that we put in the server's log says what it is.
const (
	// messageAgent marks the rest of a transaction as the agent's, and messageApplication as the application's again.
	messageAgent       = 'O'
	messageApplication = 'A'
	// messageTruncate says that a table is about to be truncated, and a messageTruncatedRow follows for each of its rows.
	messageTruncate     = 'T'
	messageTruncatedRow = 'R'
	// messageIncomplete names, by its oid, a table that has to be compared anew.
	messageIncomplete = 'I'
)

// excludeFromCapture keeps what the transaction writes from being captured. It must not be called
// within a savepoint, whose rollback would take its message along.
func (t *transactions) excludeFromCapture() error {
	if !t.writing {
		return t.db.server.errorf("the application's tables can be changed only in a write transaction")
	}
	if t.uncaptured {
		return nil
	}
	err := t.emit(messageAgent)
	t.uncaptured = err == nil
	return err
}

const emitSQL = "SELECT pg_logical_emit_message(true, $1, $2::text)"

// emit writes a message to the server's log, for capture to read.
func (t *transactions) emit(kind byte) error {
	_, err := t.db.main.value(emitSQL, t.db.capture.state.secret, string(kind))
	return err
}

func (s *stream) takeMessage(kind byte, content []byte) error {
	switch {
	case kind == messageAgent, kind == messageApplication:
		s.skipping = kind == messageAgent
	case kind == messageIncomplete:
		if t := s.tables[parseOID(string(content))]; t != nil {
			s.incomplete = t.Table
		}
	case s.skipping:
	case kind == messageTruncate:
		var about struct {
			Table   uint32
			Columns []attribute
			// All is false if the trigger may not have seen every row.
			All bool
		}
		if err := json.Unmarshal(content, &about); err != nil {
			return err
		}
		if s.truncated = s.relate(about.Table, about.Columns); s.truncated != nil && !about.All {
			s.incomplete = s.truncated.Table
		}
	case kind == messageTruncatedRow:
		columns, err := parseRecord(content)
		if err != nil {
			return err
		}
		s.row(s.truncated, change.Delete, true, &pglogrepl.TupleData{Columns: columns}, nil)
	}
	return nil
}
