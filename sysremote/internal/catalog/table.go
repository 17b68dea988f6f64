package catalog

import (
	"encoding/hex"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// A Table is one of the application's tables.
type Table struct {
	ID   change.TableID `json:"id"`
	Name string         `json:"name"`
	// Columns are those that rows hold: generated columns are not among them, unless they are Computed.
	Columns []Column `json:"columns"`
	// Generated columns have their expressions for a Default. An engine lists them if it needs
	// them to evaluate a filter on rows that have outlived the table.
	Generated []Column `json:"generated,omitempty"`
	// Computations are the generated columns whose values the engine can supply.
	Computations []Computation `json:"computations,omitempty"`
	// Key holds the positions in Columns of the primary key, else of a unique
	// index on NOT NULL columns. It is empty if there is neither.
	Key []int `json:"key,omitempty"`
	// Uniques are all unique constraints and indexes, the primary key and exclusion constraints included.
	Uniques     []Unique     `json:"uniques,omitempty"`
	ForeignKeys []ForeignKey `json:"foreign_keys,omitempty"`
	// Triggers are the application's, but for those that are disabled.
	Triggers []Trigger `json:"triggers,omitempty"`
	// Superseded holds, by a trigger's name, the actions of those that were dropped when it was made.
	Superseded map[string][]string `json:"superseded,omitempty"`
	// AutoKey is set if the database picks the key of a row that is given none.
	AutoKey bool `json:"auto_key,omitempty"`
	// Unfit says why the table cannot be replicated. It is empty if it can.
	Unfit string `json:"unfit,omitempty"`
	Lineage

	// The fields above describe the database. Those below are the site's own.

	// Former columns are gone, but changes on their way may still name them.
	Former []Column `json:"former,omitempty"`
	// ConvertedAt holds where this site's log ended when a column was last converted.
	ConvertedAt map[change.ColumnID]offsets.Offset `json:"converted_at,omitempty"`
	// Was is the id that the table had before it came to be the consolidated site's, or 0.
	Was change.TableID `json:"was,omitempty"`
	// Rekeyed is set once the table has had another key, which changes on their way may still go by.
	Rekeyed bool `json:"rekeyed,omitempty"`
	// Dropped is set if the table was captured or filtered until it was gone. A new one of its name is another table.
	Dropped bool `json:"dropped,omitempty"`
	// Ahead is set while an inherited table has been migrated here, and not yet at the consolidated site.
	Ahead bool `json:"ahead,omitempty"`
	// LastColumn is the highest column id that this site has given out.
	LastColumn change.ColumnID `json:"last_column,omitempty"`
	// Captured tables have their writes recorded.
	Captured bool `json:"captured,omitempty"`
	// Excluded tables were named by init --exclude, or belong to an extension: ALL TABLES passes them by.
	Excluded bool `json:"excluded,omitempty"`
	// Inherited tables come from the consolidated site, and their changes go up.
	Inherited bool `json:"inherited,omitempty"`
	// Translated tables came from a former top of another engine. They keep its counters and meanings, which this engine cannot describe.
	Translated bool `json:"translated,omitempty"`
	// Spelling is the site's, in a table that it has inherited.
	Spelling Spelling `json:"spelling,omitempty"`
	// Watched tables may be written by a trigger that a replicated write fires.
	Watched bool `json:"watched,omitempty"`
	// Timed tables log the time of each write.
	Timed bool `json:"timed,omitempty"`
	// Counted tables have no key, or a column under SUM, so that a change which is made twice shows.
	// Their first captured changes have a random number for a time, by which a peer knows them again after a restore.
	Counted bool `json:"counted,omitempty"`
	// ReplaceAudited tables leave it to an audit to find the rows that REPLACE removes. Replaces is set once one has.
	ReplaceAudited bool `json:"replace_audited,omitempty"`
	Replaces       bool `json:"replaces,omitempty"`
	// GlobalKeys tables take their ids from this site's key blocks.
	GlobalKeys bool `json:"global_keys,omitempty"`
	// Where global keys are the default, KeysByStatement records SET GLOBAL AUTOINCREMENT, and NoGlobalKeys records DROP.
	KeysByStatement bool `json:"keys_by_statement,omitempty"`
	NoGlobalKeys    bool `json:"no_global_keys,omitempty"`
	// Counters fill its columns. That of its key is listed only if it is not [TableCounter.Plain].
	Counters []Counter `json:"counters,omitempty"`
	Provenance
}

// Gone is why a table is unfit that no longer exists.
const Gone = "it no longer exists"

// A Column is one stored column.
type Column struct {
	ID   change.ColumnID `json:"id"`
	Name string          `json:"name"`
	// Type and Collation are as declared, in the engine's own words.
	Type      string `json:"type,omitempty"`
	Collation string `json:"collation,omitempty"`
	NotNull   bool   `json:"not_null,omitempty"`
	// Default is an expression, or empty.
	Default string `json:"default,omitempty"`
	// Nondeterministic is set if the collation takes different texts as equal, and only the database can tell which.
	Nondeterministic bool `json:"nondeterministic,omitempty"`
	// Conversions counts how often its values have come to mean something else.
	Conversions int `json:"conversions,omitempty"`
	// Computed columns are generated. They come last, are never written, and only some remotes get them.
	Computed bool `json:"computed,omitempty"`
	// Meaning is described by an engine that has such a type. A remote of another engine keeps its consolidated site's.
	Meaning Meaning `json:"meaning,omitempty"`
	// Was is the id that the column had before it came to be the consolidated site's, or 0.
	Was change.ColumnID `json:"was,omitempty"`
	// Successor is set in a former column that went as new ones came: it is the one that it may have been renamed to.
	Successor change.ColumnID `json:"successor,omitempty"`
	// Fill is what [Column.Filling] returns, encoded, in hexadecimal.
	Fill string `json:"fill,omitempty"`
}

// Filling returns the value that every row was given when the column was added as NOT NULL
// without a default. It stands in for the default in rows that were written without the column.
func (c Column) Filling() (v change.Value, ok bool) {
	encoded, _ := hex.DecodeString(c.Fill) // Nothing is decoded from what is damaged.
	v, _, ok = change.CutValue(string(encoded))
	return v, ok
}

// IsBlank reports whether a value is one that the column has if nobody writes it: NULL, or spelt like its default.
func (c Column) IsBlank(v change.Value) bool {
	return v.Kind() <= change.Null || c.Default != "" && v.String() == c.Default
}

// SetFilling sets what Filling returns.
func (c *Column) SetFilling(v change.Value) { c.Fill = hex.EncodeToString(v.Append(nil)) }

// A Unique is a unique constraint or index, or an exclusion constraint.
type Unique struct {
	// Columns are the positions of all columns that it depends on, in order.
	Columns []int `json:"columns"`
}

// A ForeignKey is a declared reference to another table, or the same one.
type ForeignKey struct {
	// Columns are positions in the referring table.
	Columns []int `json:"columns"`
	// Table and References name what is referred to, spelt as that table does.
	Table      string   `json:"table"`
	References []string `json:"references"`
	// Partial is set at a remote whose share may lack the rows referred to.
	Partial bool `json:"partial,omitempty"`
	// Inherited is set if the consolidated site has the key, whether or not this site's database declares it.
	Inherited bool `json:"inherited,omitempty"`
	// OnDelete and OnUpdate say what becomes of the rows that refer to one which is deleted, or gets another key.
	OnDelete Action `json:"on_delete,omitempty"`
	OnUpdate Action `json:"on_update,omitempty"`
	// NullColumns are the positions that ON DELETE SET NULL empties, if those are not all of Columns.
	NullColumns []int `json:"null_columns,omitempty"`
}

// An Action is a foreign key's referential action.
type Action string

// The actions. NoAction stands for RESTRICT too.
const (
	NoAction   Action = ""
	Cascade    Action = "CASCADE"
	SetNull    Action = "SET NULL"
	SetDefault Action = "SET DEFAULT"
)

// Column returns the position of the column of that name, or -1.
func (t *Table) Column(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return SameName(c.Name, name) })
}

// Position returns where the column with that id stands, or -1.
func (t *Table) Position(id change.ColumnID) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.ID == id })
}

// IDs returns those of the columns at some positions, in ascending order.
func (t *Table) IDs(positions []int) []change.ColumnID {
	ids := make([]change.ColumnID, len(positions))
	for i, at := range positions {
		ids[i] = t.Columns[at].ID
	}
	slices.Sort(ids)
	return ids
}

// Beyond returns the table's columns that another state of it lacks.
func (t *Table) Beyond(other *Table) []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return other.Position(c.ID) >= 0 })
}

// Extends reports whether the table has the name, the key and the columns of a former state, with or without more columns.
func (t *Table) Extends(was *Table) bool {
	changed := func(c Column) bool {
		at := t.Position(c.ID)
		return at < 0 || t.Columns[at].Name != c.Name || t.Columns[at].Type != c.Type || t.Columns[at].Collation != c.Collation
	}
	same := t.Unfit == "" && t.Name == was.Name && SameKey(was, t) && SameComputations(was, t)
	return same && !slices.ContainsFunc(was.Columns, changed)
}

// InUnique reports whether any unique constraint depends on a column.
func (t *Table) InUnique(column int) bool {
	return slices.ContainsFunc(t.Uniques, func(u Unique) bool { return slices.Contains(u.Columns, column) })
}

// Lay returns a row of another state of the table as this one has it. Columns that the other lacks are absent.
func (t *Table) Lay(other *Table, row change.Row) change.Row {
	if row == nil {
		return nil
	}
	laid := make(change.Row, len(t.Columns))
	for i, c := range t.Columns {
		if i < len(other.Columns) && other.Columns[i].ID == c.ID {
			laid[i] = row[i]
		} else if at := other.Position(c.ID); at >= 0 {
			laid[i] = row[at]
		}
	}
	return laid
}

// PicksOwnIDs reports whether the table has global keys that the database may pick. A key that refers to another table has that table's ids.
func (t *Table) PicksOwnIDs() bool {
	refers := func(k ForeignKey) bool { return slices.Contains(k.Columns, t.Key[0]) }
	return t.GlobalKeys && t.AutoKey && len(t.Key) == 1 && !slices.ContainsFunc(t.ForeignKeys, refers)
}

// Keyed reports whether row is identified by its key. If not, because the table
// has none or the key holds NULL, it is identified by its whole value, and equal
// rows are counted.
func (t *Table) Keyed(row change.Row) bool {
	for _, i := range t.Key {
		if row[i].Kind() == change.Null {
			return false
		}
	}
	return len(t.Key) > 0
}

// Identity returns the part of row that identifies it.
func (t *Table) Identity(row change.Row) change.Row {
	if t.Keyed(row) {
		return row.Only(t.Key)
	}
	return row
}
