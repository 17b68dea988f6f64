package spelling

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Table translates the rows of one table. Its methods return copies, and pass nil through.
//
// A key that the application wrote in its own way is exchanged with its usual spelling, in both directions. So even if
// the application goes on to write both, they travel as two values, and the consolidated site can tell the site to remove one.
type Table struct {
	*catalog.Table
	keys   *Keys
	others []*catalog.Table
	// borrowed are the columns that refer to another's values. own are the table's keys, whose spelling is recorded.
	borrowed, own []keyColumns
}

// keyColumns are some columns of a table, and the key by whose recorded spellings they go.
type keyColumns struct {
	positions []int
	// name tells that key from all others. referred is set if a foreign key refers to it.
	name     change.Row
	referred bool
	// parent is the table that has the key which a borrowed column refers to, and inParent that key's position.
	parent   *catalog.Table
	inParent int
}

// Table returns nil if the table's values are all stored as they travel. others are the tables that it may refer to.
func (k *Keys) Table(table *catalog.Table, others []*catalog.Table) *Table {
	if table == nil || !slices.ContainsFunc(table.Columns, func(c catalog.Column) bool { return c.Meaning != "" }) {
		return nil
	}
	t := &Table{Table: table, keys: k, others: others}
	var own []int
	for i, c := range table.Columns {
		switch root, at := origin(table, i, others); {
		case c.Meaning == "":
		case root.ID != table.ID || at != i:
			name := change.Row{change.Int(root.ID), change.Int(root.Columns[at].ID)}
			t.borrowed = append(t.borrowed, keyColumns{positions: []int{i}, name: name, parent: root, inParent: at})
		case slices.ContainsFunc(table.Uniques, func(u catalog.Unique) bool { return slices.Equal(u.Columns, []int{i}) }):
			t.own = append(t.own, t.key([]int{i}, others))
		default:
			own = append(own, i)
		}
	}
	// A reference to a key of several columns could not follow its spelling.
	inKey := func(i int) bool { return slices.Contains(table.Key, i) }
	if key := t.key(table.Key, others); !key.referred && slices.ContainsFunc(own, inKey) {
		t.own = append(t.own, key)
	}
	return t
}

func (t *Table) key(positions []int, others []*catalog.Table) keyColumns {
	key := keyColumns{positions: positions, name: change.Row{change.Int(t.ID)}}
	for _, i := range positions {
		key.name = append(key.name, change.Int(t.Columns[i].ID))
	}
	for _, other := range others {
		key.referred = key.referred || slices.ContainsFunc(other.ForeignKeys, func(k catalog.ForeignKey) bool {
			return catalog.SameName(k.Table, t.Name) && slices.Contains(positions, t.Column(k.References[0]))
		})
	}
	return key
}

// origin follows foreign keys from a column to the one whose values it holds.
func origin(t *catalog.Table, column int, others []*catalog.Table) (*catalog.Table, int) {
	for range len(others) {
		at := slices.IndexFunc(t.ForeignKeys, func(k catalog.ForeignKey) bool { return slices.Contains(k.Columns, column) })
		if at < 0 {
			break
		}
		k := t.ForeignKeys[at]
		parent, name := (&catalog.Catalog{Tables: others}).Table(k.Table), k.References[slices.Index(k.Columns, column)]
		if parent == nil || parent.Column(name) < 0 {
			break
		}
		t, column = parent, parent.Column(name)
	}
	return t, column
}

// Load returns a stored row as it travels.
func (t *Table) Load(stored change.Row) (change.Row, error) {
	row, err := t.beforeOwn(stored)
	if err != nil {
		return nil, err
	}
	return row, t.exchange(row, t.own)
}

// beforeOwn is Load, except for the table's own keys.
func (t *Table) beforeOwn(stored change.Row) (change.Row, error) {
	row := slices.Clone(stored)
	for i := range row {
		row[i] = Load(t.Spelling, t.Columns[i].Meaning, row[i])
	}
	return row, t.exchange(row, t.borrowed)
}

// Store undoes Load. If the site cannot hold a value, the error is a [*engine.ConstraintError].
func (t *Table) Store(row change.Row) (change.Row, error) {
	row = slices.Clone(row)
	for i := range t.own {
		if err := t.exchange(row, t.own[len(t.own)-1-i:][:1]); err != nil {
			return nil, err
		}
	}
	return row, t.afterOwn(row)
}

// afterOwn undoes beforeOwn, in place.
func (t *Table) afterOwn(row change.Row) (err error) {
	if err := t.exchange(row, t.borrowed); err != nil {
		return err
	}
	for i := range row {
		if row[i], err = Store(t.Spelling, t.Columns[i].Meaning, row[i]); err != nil {
			return &engine.ConstraintError{Reason: "column " + t.Columns[i].Name + ": " + row[i].Bytes() + ": " + err.Error()}
		}
	}
	return nil
}

// StoreUpdate is Store for the two rows of an update. A key of several columns is translated only as a whole.
func (t *Table) StoreUpdate(identity, set change.Row) (_, _ change.Row, err error) {
	if set != nil && identity != nil && slices.ContainsFunc(t.Key, func(i int) bool { return set[i].Present() }) {
		set = identity.Only(t.Key).With(set)
	}
	if identity, err = t.Store(identity); err == nil {
		set, err = t.Store(set)
	}
	return identity, set, err
}

// values returns a row's values for a key, and their usual spelling. They are nil if one is missing.
func (t *Table) values(row change.Row, key keyColumns) (given, usually change.Row) {
	for _, i := range key.positions {
		if row == nil || row[i].Kind() <= change.Null {
			return nil, nil
		}
		given, usually = append(given, row[i]), append(usually, usual(t.Columns[i].Meaning, row[i]))
	}
	return given, usually
}

func (key keyColumns) put(row, values change.Row) {
	for n, i := range key.positions {
		row[i] = values[n]
	}
}

func (t *Table) exchange(row change.Row, keys []keyColumns) error {
	if len(keys) == 0 {
		return nil
	}
	if none, err := t.keys.none(); none || err != nil {
		return err
	}
	for _, key := range keys {
		given, usually := t.values(row, key)
		switch written, err := t.keys.written(key.name, usually); {
		case err != nil:
			return err
		case given == nil:
		case slices.Equal(given, usually):
			key.put(row, written)
		case slices.Equal(given, written):
			key.put(row, usually)
		}
	}
	return nil
}

// LoadWritten is Load for a change that the application has made. It records how that spells a new key.
func (t *Table) LoadWritten(c *change.Change) (loaded *change.Change, err error) {
	loaded = new(*c)
	if loaded.Old, err = t.Load(c.Old); err != nil {
		return nil, err
	}
	for _, key := range t.borrowed {
		if err := t.noteBorrowed(key, c.New); err != nil {
			return nil, err
		}
	}
	for _, key := range t.own {
		if c.Old == nil || c.New == nil || !c.New.Matches(c.Old.Only(key.positions)) {
			if err := t.note(key, c); err != nil {
				return nil, err
			}
		}
	}
	loaded.New, err = t.Load(c.New)
	return loaded, err
}

// noteBorrowed records the spelling of a key that a row refers to, since that row may be written before its parent.
func (t *Table) noteBorrowed(key keyColumns, stored change.Row) error {
	at := key.positions[0]
	if stored == nil || stored[at].Kind() <= change.Null {
		return nil
	}
	meaning := t.Columns[at].Meaning
	if given := Load(t.Spelling, meaning, stored[at]); given == usual(meaning, given) {
		return nil
	}
	parent := t.keys.Table(key.parent, t.others)
	if parent == nil {
		return nil
	}
	own := slices.IndexFunc(parent.own, func(k keyColumns) bool { return slices.Equal(k.name, key.name) })
	if own < 0 {
		return nil
	}
	row := make(change.Row, len(parent.Columns))
	row[key.inParent] = stored[at]
	return parent.note(parent.own[own], &change.Change{Op: change.Insert, New: row})
}

func (t *Table) note(key keyColumns, c *change.Change) error {
	stored := c.New
	if c.Op == change.Delete {
		stored = c.Old
	}
	row, err := t.beforeOwn(stored.Only(key.positions))
	given, usually := t.values(row, key)
	if err != nil || given == nil {
		return err
	}
	written, err := t.keys.written(key.name, usually)
	if isRecorded := slices.Equal(given, written); err != nil || isRecorded != (c.Op == change.Delete) {
		return err
	} else if isRecorded {
		if key.referred || slices.Equal(given, usually) {
			return nil
		}
		return t.keys.record(key.name, usually, usually)
	}
	// A row that has the key in its present spelling must stay the one that travels under it.
	if key.put(row, written); t.afterOwn(row) != nil {
		return nil //nolint:nilerr // The consolidated site judges such a value.
	}
	if taken, err := t.keys.Holds(t.Table, row); taken || err != nil {
		return err
	}
	return t.keys.record(key.name, usually, given)
}
