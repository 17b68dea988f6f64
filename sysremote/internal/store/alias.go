package store

import (
	"cmp"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// An alias says which row a remote means by a name, while that is not the row that has the name here.
// As with a hold, the remote is sent an answer, after which the two sites agree again.
var aliasTable = engine.ControlTable{
	Name: "sysremotealias", Key: []string{"user_name", "name"},
	Columns: []engine.ControlColumn{
		text("user_name"), text("channel"), blob("name"), blob("identity"), integer("answer"), integer("replaced"),
	},
}

var aliasRows = keyed(aliasTable)

// An Alias is the row that a remote means by a name.
type Alias struct {
	// Identity is that of the row here, as of Answer. It is nil if the row is not here.
	Identity change.Row
	// Answer is the commit that tells the remote so.
	Answer offsets.Offset
	// Replaced is an earlier commit at which the remote's row gives way to another of that name, or 0.
	Replaced offsets.Offset
}

// Aliases stores the names that mean other rows at a remote than here.
type Aliases struct{ conn }

// Set adds or replaces an alias. Its answer will go on the stream, at an offset that is not known yet.
func (s Aliases) Set(stream Stream, name string, a Alias) error {
	return s.set(aliasRows,
		stream.args(change.BlobOf(name), change.BlobOf(a.Identity.Encode()), change.Int(unanswered), change.Int(a.Replaced)))
}

// SetAnswerOffset gives a remote's new aliases the offset of their answers.
func (s Aliases) SetAnswerOffset(remote string, offset offsets.Offset) error {
	return s.exec("UPDATE sysremotealias SET answer = ? WHERE user_name = ? AND answer = ?",
		change.Int(offset), change.String(remote), change.Int(unanswered))
}

// Get returns the alias that holds for a change which the remote made when it had applied our log up to seen, or nil.
func (s Aliases) Get(remote, name string, seen offsets.Vector) (*Alias, error) {
	row, err := s.get(aliasRows, change.String(remote), change.BlobOf(name))
	if row == nil {
		return nil, err
	}
	a := &Alias{Answer: offsets.Offset(row[4].Int()), Replaced: offsets.Offset(row[5].Int())}
	if seen[row[1].Bytes()] >= cmp.Or(a.Replaced, a.Answer) {
		return nil, nil
	}
	a.Identity, err = change.DecodeRow(row[3].Bytes())
	return a, err
}

// Any reports whether a remote has any alias.
func (s Aliases) Any(remote string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotealias WHERE user_name = ?", change.String(remote))
}

// Lift removes the aliases that were answered up to an offset. Every change still to come must have seen that.
func (s Aliases) Lift(stream Stream, seen offsets.Offset) error {
	return s.exec("DELETE FROM sysremotealias WHERE user_name = ? AND channel = ? AND answer <= ?", stream.args(change.Int(seen))...)
}
