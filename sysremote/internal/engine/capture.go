package engine

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// Capture records what the application writes, until the agent has moved it to the log.
type Capture interface {
	// Use says which tables are captured, as they were last given to Install.
	// It is called before anything else, and writes nothing.
	Use(tables []*catalog.Table)
	// Install sets up or repairs capture for exactly these tables, and implies Use.
	// Nothing captured may be waiting.
	Install(tables []*catalog.Table) error
	// Check compares the captured tables with the database. It writes nothing.
	Check() ([]Drift, error)
	// Waiting returns about how many changes are captured, and 0 only if none is.
	Waiting() (int64, error)
	// Read passes on captured changes in order, from a position that an earlier Read
	// returned or from 0: inserts, updates and deletes with whole rows, and a Commit
	// wherever one is proved. That has the flag [change.Atomic] if it is known to end exactly one transaction.
	// Read stops at the end, which is a commit that it passes on only if it has that flag.
	// Without [Facts.ConcurrentWrites], it also stops soon after each has returned false.
	// It needs a transaction from Begin; the next Read may be in another process.
	Read(from int64, each func(*change.Change) (more bool, err error)) (position int64, end bool, err error)
	// Clear forgets all that was captured, in the transaction in which Read came to
	// the end. Positions start again at 0.
	Clear() error

	// Salt is for an engine whose backups hold the waiting changes, which a restored site would log
	// a second time. It returns a random number that was stored with the first of them, by which a
	// peer knows them again. It returns 0 if none waits, and always in other engines.
	Salt() (uint32, error)
	// SinceRestore is for an engine whose capture stops at a restore. It calls each for the table's rows
	// that were written since, and must come before Install. It reports false if it cannot tell
	// which those are, and always in other engines. A row that is not certain may have been written just before.
	SinceRestore(table *catalog.Table, each func(row change.Row, certain bool) error) (known bool, err error)
}

// A Drift is a way in which a captured table is no longer as Install left it.
type Drift struct {
	Table *catalog.Table
	// Now is the table as Describe gives it, under whatever name, or nil if it is gone. Each
	// column that Table has too, under whatever name, has its id, and a new one has 0. A table
	// that was dropped and made again is the same table, and its columns go by their names, through any renames.
	Now *catalog.Table
	// Renamed is like Now for a table that was dropped and made again, and also renamed: it is the one
	// that has its last name. That may be another table, which has only passed through the same name.
	Renamed *catalog.Table
	// ByName is set if nothing but their names says which table and columns these are.
	ByName bool
	// Doubt says why rows may have changed without being captured, or is empty: "its capture
	// trigger is missing". A renamed, added or dropped column is no reason in itself.
	Doubt string
	// Withhold is set if waiting changes may not apply one by one to the table as it was: they were
	// captured out of order, or after a constraint was lifted.
	Withhold bool
	// Converted lists the columns whose values have come to mean something else, so that one on its way would be misread.
	Converted []change.ColumnID
}

// Same reports whether the table has the name, columns and key that it had.
// Check leaves such a table out, unless it has a Doubt.
func (d Drift) Same() bool {
	if d.Now == nil || d.Now.Unfit != "" {
		return false
	}
	sameColumn := func(was, now catalog.Column) bool {
		return was.ID == now.ID && was.Name == now.Name && was.Type == now.Type && was.Collation == now.Collation
	}
	return d.Now.Name == d.Table.Name && slices.Equal(d.Table.Key, d.Now.Key) && catalog.SameComputations(d.Table, d.Now) &&
		slices.EqualFunc(d.Table.Columns, d.Now.Columns, sameColumn)
}

// Readable reports whether the table can be read as it was: it is the same, or has only gained columns.
func (d Drift) Readable() bool { return d.Now != nil && d.Now.Extends(d.Table) }

// Trace gives each column of now the id of the one in was that it used to be. names holds
// the present name of each of was's columns, "" for one that is gone; if nil, none was renamed.
func Trace(was, now *catalog.Table, names []string) {
	for i, c := range was.Columns {
		if names != nil {
			c.Name = names[i]
		}
		if at := now.Column(c.Name); at >= 0 && c.Name != "" {
			now.Columns[at].ID = c.ID
		}
	}
}
