package store

import (
	"slices"
	"strings"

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
	followerRows, parentLabelRows = keyed(followerTable), keyed(parentLabelTable)
)

// The positions of some columns of followerTable.
const followerName, followerOutline, followerCopies = 2, 3, 4

// A ParentKey is one value of a FOLLOWS clause's foreign key. It ties a parent row to its children.
type ParentKey struct {
	Edge      int
	Reference string
}

func (b ParentKey) args(more ...change.Value) []change.Value {
	return append([]change.Value{change.Int(b.Edge), change.BlobOf(b.Reference)}, more...)
}

// Followers stores which rows follow which through a FOLLOWS clause.
type Followers struct{ conn }

// Add records a child row. Its outline has only its identity, and the columns that its own children refer to.
func (s Followers) Add(b ParentKey, name string, outline change.Row) error {
	row, err := s.get(followerRows, b.args(change.BlobOf(name))...)
	if err != nil {
		return err
	} else if row == nil {
		return s.Set(b, name, outline, 1)
	}
	row[followerCopies] = change.Int(row[followerCopies].Int() + 1)
	return s.set(followerRows, row)
}

// Drop removes one child row of that name.
func (s Followers) Drop(b ParentKey, name string) error {
	row, err := s.get(followerRows, b.args(change.BlobOf(name))...)
	if row == nil {
		return err
	} else if row[followerCopies].Int() == 1 {
		return s.Set(b, name, nil, 0)
	}
	row[followerCopies] = change.Int(row[followerCopies].Int() - 1)
	return s.set(followerRows, row)
}

// Each calls each with the outline of every child. each may add and drop children.
func (s Followers) Each(b ParentKey, each func(outline change.Row) error) error {
	visit := func(encoded change.Value) error {
		outline, err := change.DecodeRow(encoded.Bytes())
		if err != nil {
			return err
		}
		return each(outline)
	}
	if rows, done, err := s.batch.find(followerRows, b.args()); done {
		slices.SortFunc(rows, func(a, b change.Row) int { return strings.Compare(a[followerName].Bytes(), b[followerName].Bytes()) })
		for i := 0; err == nil && i < len(rows); i++ {
			err = visit(rows[i][followerOutline])
		}
		return err
	}
	const query = "SELECT name, outline FROM sysremotemember WHERE edge = ? AND reference = ? AND name > ? ORDER BY name"
	return s.scan(query, b.args(change.BlobOf("")), func(r change.Row) (bool, error) { return true, visit(r[1]) })
}

// Any reports whether any child has the value.
func (s Followers) Any(b ParentKey) (bool, error) {
	if rows, done, err := s.batch.find(followerRows, b.args()); done {
		return len(rows) > 0, err
	}
	return s.exists("SELECT 1 FROM sysremotemember WHERE edge = ? AND reference = ?", b.args()...)
}

// Has reports whether a child of that name has the value.
func (s Followers) Has(b ParentKey, name string) (bool, error) {
	row, err := s.get(followerRows, b.args(change.BlobOf(name))...)
	return row != nil, err
}

// Label returns the label of the parent row, and false if no such row is published.
func (s Followers) Label(b ParentKey) (label string, ok bool, err error) {
	row, err := s.get(parentLabelRows, b.args()...)
	if row == nil {
		return "", false, err
	}
	return row[2].Bytes(), true, err
}

// SetLabel records the parent row's label or, unless ok, that no such row is published.
func (s Followers) SetLabel(b ParentKey, label string, ok bool) error {
	if !ok {
		return s.remove(parentLabelRows, b.args()...)
	}
	return s.set(parentLabelRows, b.args(change.BlobOf(label)))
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
		return s.remove(followerRows, b.args(change.BlobOf(name))...)
	}
	return s.set(followerRows, b.args(change.BlobOf(name), change.BlobOf(outline.Encode()), change.Int(copies)))
}
