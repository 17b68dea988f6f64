package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// These two tables describe the rows as of the end of the log, which the application's tables may be ahead of.
// The column edge numbers a FOLLOWS clause, and reference is one value of its foreign key.
var (
	// Each child row, with the number of equal rows in a table without a key.
	followerTable = engine.ControlTable{
		Name: "sysremotemember", Key: []string{"edge", "reference", "name"},
		Columns: []engine.ControlColumn{integer("edge"), blob("reference"), blob("name"), blob("outline"), integer("copies")},
	}
	// Each published parent row, with the label that decides which remotes get it and its children.
	parentLabelTable = engine.ControlTable{
		Name: "sysremotelead", Key: []string{"edge", "reference"},
		Columns: []engine.ControlColumn{integer("edge"), blob("reference"), blob("label")},
	}
)

// A ParentKey is one value of a FOLLOWS clause's foreign key. It ties a parent row to its children.
type ParentKey struct {
	Edge      int
	Reference string
}

func (b ParentKey) args(more ...change.Value) []change.Value {
	return append([]change.Value{change.Int(b.Edge), change.BlobOf(b.Reference)}, more...)
}

const whereChild = " WHERE edge = ? AND reference = ? AND name = ?"

// Followers stores which rows follow which through a FOLLOWS clause.
type Followers struct{ conn }

// Add records a child row. Its outline has only its identity, and the columns that its own children refer to.
func (s Followers) Add(b ParentKey, name string, outline change.Row) error {
	inserted, err := s.db.Upsert(followerTable, nil, b.args(change.BlobOf(name), change.BlobOf(outline.Encode()), change.Int(1)))
	if err != nil || inserted > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemember SET copies = copies + 1"+whereChild, b.args(change.BlobOf(name))...)
}

// Drop removes one child row of that name.
func (s Followers) Drop(b ParentKey, name string) error {
	args := b.args(change.BlobOf(name))
	if n, err := s.db.Exec("DELETE FROM sysremotemember"+whereChild+" AND copies = 1", args...); err != nil || n > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemember SET copies = copies - 1"+whereChild, args...)
}

// Each calls each with the outline of every child. each may add and drop children.
func (s Followers) Each(b ParentKey, each func(outline change.Row) error) error {
	const query = "SELECT name, outline FROM sysremotemember WHERE edge = ? AND reference = ? AND name > ? ORDER BY name"
	return s.scan(query, b.args(change.BlobOf("")), func(r change.Row) (bool, error) {
		outline, err := change.DecodeRow(r[1].Bytes())
		if err != nil {
			return false, err
		}
		return true, each(outline)
	})
}

// Any reports whether any child has the value.
func (s Followers) Any(b ParentKey) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotemember WHERE edge = ? AND reference = ?", b.args()...)
}

// Has reports whether a child of that name has the value.
func (s Followers) Has(b ParentKey, name string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotemember"+whereChild, b.args(change.BlobOf(name))...)
}

// Label returns the label of the parent row, and false if no such row is published.
func (s Followers) Label(b ParentKey) (label string, ok bool, err error) {
	row, err := s.one("SELECT label FROM sysremotelead WHERE edge = ? AND reference = ?", b.args()...)
	if row == nil {
		return "", false, err
	}
	return row[0].Bytes(), true, err
}

// SetLabel records the parent row's label or, unless ok, that no such row is published.
func (s Followers) SetLabel(b ParentKey, label string, ok bool) error {
	if !ok {
		return s.exec("DELETE FROM sysremotelead WHERE edge = ? AND reference = ?", b.args()...)
	}
	return s.put(parentLabelTable, b.args(change.BlobOf(label)))
}

// Clear forgets all children and parents.
func (s Followers) Clear() error {
	if err := s.exec("DELETE FROM sysremotemember"); err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremotelead")
}

// Set records that there are exactly so many equal child rows, whatever was recorded before.
func (s Followers) Set(b ParentKey, name string, outline change.Row, copies int64) error {
	if copies == 0 {
		return s.exec("DELETE FROM sysremotemember"+whereChild, b.args(change.BlobOf(name))...)
	}
	return s.put(followerTable, b.args(change.BlobOf(name), change.BlobOf(outline.Encode()), change.Int(copies)))
}
