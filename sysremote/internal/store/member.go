package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// These two tables say who follows whom as of the end of the log, which the live
// tables may be ahead of. An edge is one FOLLOWS, and a reference one value of its foreign key.
var (
	// A member is a row that follows.
	memberTable = engine.ControlTable{
		Name: "sysremotemember", Key: []string{"edge", "reference", "name"},
		Columns: []engine.ControlColumn{integer("edge"), blob("reference"), blob("name"), blob("outline"), integer("copies")},
	}
	// A lead is a published row that can be followed, with the label that its followers share.
	leadTable = engine.ControlTable{
		Name: "sysremotelead", Key: []string{"edge", "reference"},
		Columns: []engine.ControlColumn{integer("edge"), blob("reference"), blob("label")},
	}
)

// A Bond is one value of one FOLLOWS's foreign key.
type Bond struct {
	Edge      int
	Reference string
}

func (b Bond) args(more ...change.Value) []change.Value {
	return append([]change.Value{change.Int(b.Edge), change.BlobOf(b.Reference)}, more...)
}

// Followers stores which rows follow which through a FOLLOWS clause.
type Followers struct{ conn }

// AddMember records a follower. Its outline is its identity, and the columns that its own followers refer to.
func (s Followers) AddMember(b Bond, name string, outline change.Row) error {
	inserted, err := s.db.Upsert(memberTable, nil, b.args(change.BlobOf(name), change.BlobOf(outline.Encode()), change.Int(1)))
	if err != nil || inserted > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemember SET copies = copies + 1 WHERE edge = ? AND reference = ? AND name = ?", b.args(change.BlobOf(name))...)
}

// DropMember undoes one AddMember.
func (s Followers) DropMember(b Bond, name string) error {
	args := b.args(change.BlobOf(name))
	if n, err := s.db.Exec("DELETE FROM sysremotemember WHERE edge = ? AND reference = ? AND name = ? AND copies = 1", args...); err != nil || n > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemember SET copies = copies - 1 WHERE edge = ? AND reference = ? AND name = ?", args...)
}

// Members calls each with the outline of every follower. each may change the members.
func (s Followers) Members(b Bond, each func(outline change.Row) error) error {
	const query = "SELECT name, outline FROM sysremotemember WHERE edge = ? AND reference = ? AND name > ? ORDER BY name"
	return s.scan(query, b.args(change.BlobOf("")), func(r change.Row) (bool, error) {
		outline, err := change.DecodeRow(r[1].Bytes())
		if err != nil {
			return false, err
		}
		return true, each(outline)
	})
}

// HasMembers reports whether anything follows.
func (s Followers) HasMembers(b Bond) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotemember WHERE edge = ? AND reference = ?", b.args()...)
}

// Lead returns the label of the row that is followed, and false if no such row is published.
func (s Followers) Lead(b Bond) (label string, ok bool, err error) {
	row, err := s.one("SELECT label FROM sysremotelead WHERE edge = ? AND reference = ?", b.args()...)
	if row == nil {
		return "", false, err
	}
	return row[0].Bytes(), true, err
}

// SetLead records what Lead is to return.
func (s Followers) SetLead(b Bond, label string, ok bool) error {
	if !ok {
		return s.exec("DELETE FROM sysremotelead WHERE edge = ? AND reference = ?", b.args()...)
	}
	return s.put(leadTable, b.args(change.BlobOf(label)))
}

// DropMembership forgets all members and leads.
func (s Followers) DropMembership() error {
	if err := s.exec("DELETE FROM sysremotemember"); err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremotelead")
}

// SetMember records that there are exactly so many of a follower, whatever was recorded before.
func (s Followers) SetMember(b Bond, name string, outline change.Row, copies int64) error {
	if err := s.exec("DELETE FROM sysremotemember WHERE edge = ? AND reference = ? AND name = ?", b.args(change.BlobOf(name))...); err != nil || copies == 0 {
		return err
	}
	return s.exec("INSERT INTO sysremotemember VALUES(?, ?, ?, ?, ?)", b.args(change.BlobOf(name), change.BlobOf(outline.Encode()), change.Int(copies))...)
}
