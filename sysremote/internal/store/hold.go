package store

import (
	"math"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// When a remote's change is held, the row is restated to it: that is the answer. Until the remote
// has seen the answer's offset, its further changes to the row build on the held one, and are held too.
var holdTable = engine.ControlTable{
	Name: "sysremotehold", Key: []string{"user_name", "name", "channel"},
	Columns: []engine.ControlColumn{text("user_name"), text("channel"), blob("name"), integer("answer")},
}

var holdRows = keyed(holdTable)

// unanswered stands for the offset of an answer that is not yet logged.
const unanswered = int64(math.MaxInt64)

// Holds stores the rows to which a remote's changes are held until it has seen the answer to an earlier one.
type Holds struct{ conn }

// Add puts a hold on a row's name. Its answer will go on the stream, at an offset that is not known yet.
func (s Holds) Add(stream Stream, name string) error {
	return s.set(holdRows, stream.args(change.BlobOf(name), change.Int(unanswered)))
}

// SetAnswerOffset gives a remote's new holds the offset of their answers.
func (s Holds) SetAnswerOffset(remote string, offset offsets.Offset) error {
	return s.exec("UPDATE sysremotehold SET answer = ? WHERE user_name = ? AND answer = ?",
		change.Int(offset), change.String(remote), change.Int(unanswered))
}

// IsHeld reports whether a row is held for a change that the remote made when it had applied our log up to seen.
func (s Holds) IsHeld(remote, name string, seen offsets.Vector) (held bool, err error) {
	rows, err := s.find(holdRows, change.String(remote), change.BlobOf(name))
	for _, r := range rows {
		held = held || offsets.Offset(r[3].Int()) > seen[r[1].Bytes()]
	}
	return held, err
}

// Any reports whether a remote has any hold.
func (s Holds) Any(remote string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotehold WHERE user_name = ?", change.String(remote))
}

// Lift removes the holds that were answered up to an offset. Every change still to come must have seen that.
func (s Holds) Lift(stream Stream, seen offsets.Offset) error {
	return s.exec("DELETE FROM sysremotehold WHERE user_name = ? AND channel = ? AND answer <= ?", stream.args(change.Int(seen))...)
}
