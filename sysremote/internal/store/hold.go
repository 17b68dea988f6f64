package store

import (
	"math"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A hold is on a row's name, until the remote has seen the offset of its answer on that one's channel.
var holdTable = engine.ControlTable{
	Name: "sysremotehold", Key: []string{"user_name", "name", "channel"},
	Columns: []engine.ControlColumn{text("user_name"), text("channel"), blob("name"), integer("answer")},
}

// unanswered stands for the offset of an answer that is not yet logged.
const unanswered = int64(math.MaxInt64)

// Holds stores the rows to which a remote's changes are held until it has seen the answer to an earlier one.
type Holds struct{ conn }

// Hold puts a hold on a name, until [Holds.Answer] says how long.
func (s Holds) Hold(stream Stream, name string) error {
	return s.put(holdTable, stream.args(change.BlobOf(name), change.Int(unanswered)))
}

// Answer gives a remote's new holds the offset of their answers.
func (s Holds) Answer(remote string, offset offsets.Offset) error {
	return s.exec("UPDATE sysremotehold SET answer = ? WHERE user_name = ? AND answer = ?", change.Int(offset), change.String(remote), change.Int(unanswered))
}

// IsHeld reports whether a name is held for a change that was made having seen so much.
func (s Holds) IsHeld(remote, name string, seen offsets.Vector) (held bool, err error) {
	err = s.db.Query("SELECT channel, answer FROM sysremotehold WHERE user_name = ? AND name = ?",
		[]change.Value{change.String(remote), change.BlobOf(name)}, func(r change.Row) error {
			held = held || offsets.Offset(r[1].Int()) > seen[r[0].Bytes()]
			return nil
		})
	return held, err
}

// HasHolds reports whether a remote has any hold.
func (s Holds) HasHolds(remote string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotehold WHERE user_name = ?", change.String(remote))
}

// Lift removes the holds whose answers every change still to come has seen.
func (s Holds) Lift(stream Stream, seen offsets.Offset) error {
	return s.exec("DELETE FROM sysremotehold WHERE user_name = ? AND channel = ? AND answer <= ?", stream.args(change.Int(seen))...)
}
