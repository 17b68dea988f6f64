package route

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A Reference is a foreign key between two tables of the plan. A row of From is a child, and the row of To that it refers to its parent.
type Reference struct {
	From, To *Table
	Key      catalog.ForeignKey
	// Columns are positions in From. Targets are the positions in To that they refer to, in ascending order.
	Columns, Targets []int
	// ToKey is set if Targets are the key of To. A child then knows its parent by the parent's RowName.
	ToKey bool
	// Implied is set if no foreign key is declared, and a publication says that the columns refer to To.
	// The application need not keep it, so its Key is Partial.
	Implied bool
	// only, unless nil, holds the articles whose WHERE says which rows an implied reference is for.
	// In other rows the same columns may refer to another table.
	only []*article
}

func (p *Plan) linkReferences() {
	byName := map[string]*Table{}
	for _, t := range p.tables {
		byName[catalog.Fold(t.Name)] = t
	}
	for _, described := range p.catalog.Tables {
		t := p.tables[described.ID]
		for _, key := range t.ForeignKeys {
			if r := newReference(t, byName[catalog.Fold(key.Table)], key); r != nil {
				t.References, r.To.ReferredBy = append(t.References, r), append(r.To.ReferredBy, r)
			}
		}
	}
}

func newReference(from, to *Table, key catalog.ForeignKey) *Reference {
	if to == nil {
		return nil
	}
	r := &Reference{From: from, To: to, Key: key}
	for target, column := range to.Columns {
		if i := slices.IndexFunc(key.References, func(name string) bool { return catalog.SameName(name, column.Name) }); i >= 0 {
			r.Columns, r.Targets = append(r.Columns, key.Columns[i]), append(r.Targets, target)
		}
	}
	if len(r.Columns) != len(key.Columns) {
		return nil
	}
	r.ToKey = slices.Equal(r.Targets, slices.Sorted(slices.Values(to.Key)))
	return r
}

// referenceBy returns the reference from some columns to those of another table: the one that is
// in use, or else a new implied one. It returns nil if a column is gone.
func referenceBy(from *Table, columns []change.ColumnID, to *Table, targets []change.ColumnID) *Reference {
	key := catalog.ForeignKey{Table: to.Name, Partial: true}
	for i, id := range columns {
		column, target := from.Position(id), to.Position(targets[i])
		if column < 0 || target < 0 {
			return nil
		}
		key.Columns, key.References = append(key.Columns, column), append(key.References, to.Columns[target].Name)
	}
	r := newReference(from, to, key)
	if r == nil {
		return nil
	}
	for _, known := range from.References {
		if known.To == to && slices.Equal(known.Columns, r.Columns) && slices.Equal(known.Targets, r.Targets) {
			return known
		}
	}
	r.Implied = true
	return r
}

// use makes an implied reference count among those of its tables, for the sake of an article. r may be nil.
func (r *Reference) use(a *article) *Reference {
	if r == nil || !r.Implied {
		return r
	}
	isNew := !slices.Contains(r.From.References, r)
	if isNew {
		r.From.References, r.To.ReferredBy = append(r.From.References, r), append(r.To.ReferredBy, r)
	}
	if a.where == nil || a.table != r.From {
		r.only = nil
	} else if isNew || r.only != nil {
		r.only = append(r.only, a)
	}
	return r
}

// holdsFor reports whether a row of From refers to To at all. One that lacks values is taken to.
func (r *Reference) holdsFor(child change.Row) bool {
	return r.only == nil || !child.Whole() || slices.ContainsFunc(r.only, func(a *article) bool {
		passes, _ := a.passesWhere(child) // If the database has failed, the transaction's next step tells.
		return passes
	})
}

// columnsOf returns the reference's columns in one of its two tables.
func (r *Reference) columnsOf(t *Table) []int {
	if t == r.From {
		return r.Columns
	}
	return r.Targets
}

// ParentOf returns the name of the row that a child refers to, or "" if it refers to none.
func (r *Reference) ParentOf(child change.Row) string {
	if !r.holdsFor(child) {
		return ""
	}
	return r.name(child, r.Columns)
}

// KeyOfParent returns the RowName of the row that a child refers to. It returns "" if the child does not have all of that row's key.
func (r *Reference) KeyOfParent(child change.Row) string {
	name := r.ParentOf(child)
	if name == "" || r.ToKey {
		return name
	}
	if len(r.To.Key) == 0 || slices.ContainsFunc(r.To.Key, func(i int) bool { return !slices.Contains(r.Targets, i) }) {
		return ""
	}
	return r.To.RowName(r.Wanted(child))
}

// NameOf returns the name by which children refer to a parent, or "".
func (r *Reference) NameOf(parent change.Row) string { return r.name(parent, r.Targets) }

func (r *Reference) name(row change.Row, columns []int) string {
	if row == nil {
		return ""
	}
	name := binary.AppendUvarint(make([]byte, 0, 2*sha256.Size), uint64(r.To.ID))
	for i, column := range columns {
		if row[column].Kind() <= change.Null {
			return ""
		}
		name = r.To.appendCanonical(name, r.Targets[i], row[column])
	}
	return shorten(name)
}

// Names returns every name by which a row is known: its own, and those by which others refer to it.
func (t *Table) Names(row change.Row) []string {
	names := []string{t.RowName(row)}
	for _, r := range t.ReferredBy {
		if r.ToKey {
			continue
		}
		if name := r.NameOf(row); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// PointTo returns the values with which a child refers to a parent. Its other columns are absent.
func (r *Reference) PointTo(parent change.Row) change.Row {
	set := make(change.Row, len(r.From.Columns))
	for i, column := range r.Columns {
		set[column] = parent[r.Targets[i]]
	}
	return set
}

// Wanted returns the values that a child's parent must have. Its other columns are absent.
func (r *Reference) Wanted(child change.Row) change.Row {
	parent := make(change.Row, len(r.To.Columns))
	for i, column := range r.Columns {
		parent[r.Targets[i]] = child[column]
	}
	return parent
}

// Values returns a child's foreign key, in the order in which that was declared.
func (r *Reference) Values(child change.Row) change.Row {
	values := make(change.Row, len(r.Key.Columns))
	for i, column := range r.Key.Columns {
		values[i] = child[column]
	}
	return values
}

// Readable reports whether the rows of both tables can be read.
func (r *Reference) Readable() bool { return r.From.Unfit == "" && r.To.Unfit == "" }

// Parent returns the stored row that a child refers to, or nil.
func (r *Reference) Parent(child change.Row) (change.Row, error) {
	return r.From.Rows.Referred(r.Key, r.Values(child))
}

// Children calls each for the stored rows that refer to a parent, which need not be stored. each must not write them.
func (r *Reference) Children(parent change.Row, each func(change.Row) error) error {
	return r.From.Rows.Referring(r.Key, r.Values(r.PointTo(parent)), func(child change.Row) error {
		if !r.holdsFor(child) {
			return nil
		}
		return each(child)
	})
}
