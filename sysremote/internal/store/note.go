package store

import (
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var noteTable = engine.ControlTable{
	Name: "sysremotenote", Key: []string{"kind", "name"},
	Columns: []engine.ControlColumn{text("kind"), text("name"), integer("number"), text("time_noted"), text("note")},
}

// A NoteKind says what the parts of a [Note] mean.
type NoteKind string

const (
	// Failing is a job of the agent's that has failed in so many runs in a row, since a time, with an error.
	Failing NoteKind = "failing"
	// Unreachable is the same for a failure that may pass by itself.
	Unreachable NoteKind = "unreachable"
	// Undone is a table in which the consolidated site has undone changes to so many rows, last at a time.
	Undone NoteKind = "undone"
	// Announced is the key of a problem that has been given out as new, with the id of its last held change.
	Announced NoteKind = "announced"
	// FailedOrder says why the last order from above that has failed did so. It has no name.
	FailedOrder NoteKind = "failed order"
	// Removed says when the top of a tree last logged that a row was deleted or got another key. It has no name.
	Removed NoteKind = "removed"
	// Restored says when this site last had cause to take itself for restored. It has no name.
	Restored NoteKind = "restored"
	// Revoked is a remote that this site has had.
	Revoked NoteKind = "revoked"
	// Unknown is a sender that this site has not had, first heard at a time after a restore.
	Unknown NoteKind = "unknown"
	// Database is the file of the consolidated site that has extracted this one, under that site's name.
	Database NoteKind = "database"
)

// A Note is something that a run has found, and that a later run or a status is to know.
type Note struct {
	Kind   NoteKind
	Name   string
	Number int64
	Time   time.Time
	Text   string
}

// Notes stores them.
type Notes struct{ conn }

// Of returns those of some kinds, by name.
func (s Notes) Of(kinds ...NoteKind) ([]Note, error) {
	var args []change.Value
	for _, kind := range kinds {
		args = append(args, change.String(string(kind)))
	}
	return list(s.conn, func(r change.Row) Note {
		return Note{Kind: NoteKind(r[0].Bytes()), Name: r[1].Bytes(), Number: r[2].Int(), Time: readTime(r[3]), Text: r[4].Bytes()}
	}, "SELECT * FROM sysremotenote WHERE kind IN "+placeholders(len(kinds))+" ORDER BY name", args...)
}

// Set adds or replaces one.
func (s Notes) Set(n Note) error {
	return s.put(noteTable, change.Row{
		change.String(string(n.Kind)), change.String(n.Name), change.Int(n.Number), timeValue(n.Time), change.String(n.Text),
	})
}

// Drop removes one.
func (s Notes) Drop(n Note) error {
	return s.exec("DELETE FROM sysremotenote WHERE kind = ? AND name = ?", change.String(string(n.Kind)), change.String(n.Name))
}

// UndoneFor is how long a table's [Undone] note counts.
const UndoneFor = 30 * 24 * time.Hour

// AddUndone adds to the rows of a table whose changes were undone.
func (s Notes) AddUndone(table string, rows int64, now time.Time) error {
	before, err := s.number("SELECT number FROM sysremotenote WHERE kind = ? AND name = ? AND time_noted > ?",
		change.String(string(Undone)), change.String(table), timeValue(now.Add(-UndoneFor)))
	if err != nil {
		return err
	}
	return s.Set(Note{Kind: Undone, Name: table, Number: before + rows, Time: now})
}

// LastRemoved returns the Number of the note [Removed], in Unix milliseconds, or 0.
func (s Notes) LastRemoved() (int64, error) {
	return s.number("SELECT number FROM sysremotenote WHERE kind = ?", change.String(string(Removed)))
}
