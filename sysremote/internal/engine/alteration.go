package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// An Alteration takes a remote from one version of its consolidated site's schema to the next.
//
// What From has and To lacks, or has in another form, is dropped or changed: indexes,
// views, triggers, constraints and defaults. What neither names is the remote's own, and
// stays. Any step may have been taken already, by SQL that was run at the remote.
type Alteration struct {
	// From is empty the first time.
	From, To SchemaDump
	// Tables are those of From that are in To or were dropped. One that has only left the share stays as it is.
	Tables []AlteredTable
	// KeepVersion is set if the number that the application gives its schema is not to follow.
	KeepVersion bool
}

// An AlteredTable is one table in an Alteration. Columns with the same id are the same column.
type AlteredTable struct {
	// Here is the table as the remote has it, with the columns of its own.
	Here *catalog.Table
	// Was and Now are as the consolidated site defined it, with types in its engine's
	// words. Now is nil if the table is to be dropped.
	Was, Now *catalog.Table
	// Initial, if it is not nil, has the values that the rows are about to be given in some of Now's new columns.
	// An engine may put them in with the column, where that is cheaper.
	Initial change.Row
}

// Removed returns the columns to drop, by their names here.
func (a AlteredTable) Removed() (names []string) {
	for _, c := range a.Here.Columns {
		if a.Was.Position(c.ID) >= 0 && a.Now.Position(c.ID) < 0 {
			names = append(names, c.Name)
		}
	}
	return names
}

// Renamed returns the columns' new names by their names here. They may be swapped, or differ only in letter case.
func (a AlteredTable) Renamed() map[string]string {
	names := map[string]string{}
	for _, c := range a.Here.Columns {
		if at := a.Now.Position(c.ID); at >= 0 && a.Now.Columns[at].Name != c.Name {
			names[c.Name] = a.Now.Columns[at].Name
		}
	}
	return names
}

// An UnfitRowsError says that a table cannot be altered with the rows that it has: one breaks a new
// constraint, or cannot be converted to a new type. Emptied, the table can be.
type UnfitRowsError struct {
	// Table is the table as the remote has it.
	Table *catalog.Table
	// Reason is in the database's own words.
	Reason string
}

func (e *UnfitRowsError) Error() string { return "table " + e.Table.Name + ": " + e.Reason }

// A StatementError says that a statement which a person gave has failed.
type StatementError struct {
	// Statement counts from 0.
	Statement int
	// Reason is in the database's own words.
	Reason string
}

func (e *StatementError) Error() string { return e.Reason }
