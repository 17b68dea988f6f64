package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// Rows reads and writes one table. An identity is what [catalog.Table.Identity]
// returns: a key is compared as the table's index does, a whole value exactly, in
// the columns that are present. Finding a row by its whole value must not cost a
// scan each time. A write that the table refuses returns a [*ConstraintError] and changes nothing.
type Rows interface {
	// Find returns a whole row with that identity, or nil, and how many there are.
	Find(identity change.Row) (row change.Row, count int64, err error)
	// FindOne is Find without the count, so it costs no more among many equal rows.
	FindOne(identity change.Row) (change.Row, error)
	// Insert returns the row as stored. Absent columns take their defaults.
	Insert(row change.Row) (change.Row, error)
	// Update gives the values present in set to one row with that identity.
	Update(identity, set change.Row) (found bool, err error)
	// Delete removes one row with that identity.
	Delete(identity change.Row) (found bool, err error)
	// UniqueConflicts returns, for each unique constraint, the stored row that has the same value
	// in it as row. Absent columns count as their defaults. Where several rows may be in the way,
	// as under an exclusion constraint, it returns two of them.
	UniqueConflicts(row change.Row) ([]UniqueConflict, error)
	// Scan calls each for every row. It may use the DB, but not to write this table.
	Scan(each func(change.Row) error) error
	// Orphans counts the rows whose foreign key refers to no row. If among is not
	// nil, it looks only at rows whose key has one of those values, given in the key's order.
	Orphans(key catalog.ForeignKey, among []change.Row) (int64, error)
	// Referring calls each for every row whose foreign key has these values, which are the parent's, in the order of
	// key.Columns. They are compared as the parent does, and NULL matches nothing. each may use the DB, but not to write
	// this table. Many calls in one transaction must not cost a scan each, also between writes to the table.
	Referring(key catalog.ForeignKey, values change.Row, each func(change.Row) error) error
	// Referred returns the whole row that a foreign key with these values refers to, with the columns that
	// [Schema.Describe] gives its table. It returns nil if there is none, or a value does not fit the parent's type.
	Referred(key catalog.ForeignKey, values change.Row) (change.Row, error)
	// Form says how a column converts what it is given. AsUnknown is always a safe answer.
	Form(column int) (Form, error)
	Expressions
}

// A UniqueConflict is a stored row that holds a unique value which another row wants.
type UniqueConflict struct {
	Row    change.Row
	Unique catalog.Unique
}

// Expressions are evaluated by the database on values that are given to it, never on the live table.
// A Condition or a Label that fails on one row's values returns a [*ConstraintError].
type Expressions interface {
	// Condition prepares a WHERE, which sees a whole row with the table's declared
	// types, collations and generated columns. An expression that reads a table, or
	// may give another result next time, is an error.
	Condition(sql string) (func(change.Row) (bool, error), error)
	// Label prepares a SUBSCRIBE BY likewise.
	Label(sql string) (Labeller, error)
	// Resolver prepares an expression over :old, :local and :remote.
	Resolver(sql string) (func(old, local, remote change.Value) (change.Value, error), error)
	// Canonical returns one value for all that the column, with its type and
	// collation, takes as equal to v.
	Canonical(column int, v change.Value) change.Value
	// Compare orders two values as the column does. Neither is NULL.
	Compare(column int, a, b change.Value) int
}

// A Labeller matches rows with subscriptions. It gives each a string, its label, and
// a row belongs to the subscriptions that have the same label.
type Labeller interface {
	// Row returns a whole row's label, or false if the expression is NULL.
	Row(row change.Row) (label string, ok bool, err error)
	// Value returns the label of a subscription's value. '7' matches the number 7, and
	// a bare column compares with its own type and collation.
	Value(value string) string
}
