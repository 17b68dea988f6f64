package catalog

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// Migrations is a catalog's part on migrations.
type Migrations struct {
	// Migration is the one under way, or that was broken off; or nil.
	Migration *Migration `json:"migration,omitempty"`
	// Migrated is where the log ended when this site last migrated by itself.
	Migrated offsets.Offset `json:"migrated,omitempty"`
	// Baselines are kept only at a remote.
	Baselines []Baseline `json:"baselines,omitempty"`
	// Renames are in the order in which they were declared.
	Renames []Rename `json:"renames,omitempty"`
	// Copies are the new tables that may be the start of a rebuild. CopiesAwaited is set once changes have waited for that.
	Copies        []Copy `json:"copies,omitempty"`
	CopiesAwaited bool   `json:"copies_awaited,omitempty"`
	// LocalVersion is set if SQLite's user_version neither comes from above nor goes to remotes.
	LocalVersion bool `json:"local_version,omitempty"`
}

// A Copy is a new table that may be about to take the place of another.
type Copy struct {
	Table change.TableID `json:"table"`
	// Of is 0 once the copy is so old that the changes which it lacks are no longer kept.
	Of change.TableID `json:"of"`
	// Found is when it was first seen, in Unix seconds.
	Found int64 `json:"found"`
	// Likely is set if its name or its rows say so too, until changes have waited for it.
	Likely bool `json:"likely,omitempty"`
}

// Old reports whether the changes that the copy lacks are no longer kept.
func (c Copy) Old() bool { return c.Of == 0 }

// AsOld returns the copy as it is listed once it is old.
func (c Copy) AsOld() Copy { return Copy{Table: c.Table, Found: c.Found} }

// KeepsChangesSince reports whether all peers' changes to a table since a time, in Unix seconds, are kept for a copy of it.
func (m *Migrations) KeepsChangesSince(id change.TableID, since int64) bool {
	return slices.ContainsFunc(m.Copies, func(c Copy) bool { return c.Of == id && c.Found <= since })
}

// HasCopy reports whether a table has one.
func (m *Migrations) HasCopy(id change.TableID) bool {
	return slices.ContainsFunc(m.Copies, func(c Copy) bool { return c.Of == id })
}

// A Migration is a command that changes the database.
type Migration struct {
	// Local is set if each site runs it by itself.
	Local bool `json:"local,omitempty"`
	// Copied is set if capture is suspended, and each captured table was copied under its id.
	Copied bool `json:"copied,omitempty"`
	// Highest holds the last id given out in each table with global keys, if Local is set.
	Highest map[change.TableID]int64 `json:"highest,omitempty"`
}

// A Baseline is a copy of a table as a remote's own migration left it. It tells later writes to
// what the migration added from the migration's own, once the consolidated site has those too.
type Baseline struct {
	// Copy is negative, and names the rows in the store.
	Copy  int64  `json:"copy"`
	Table *Table `json:"table"`
	// Added are the columns that the migration added. A table that it added has only such.
	Added []Column `json:"added"`
}

// Ahead reports whether any table has been migrated here, and not yet at the consolidated site.
func (c *Catalog) Ahead() bool { return find(c.Tables, func(t *Table) bool { return t.Ahead }) != nil }
