package route

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Table is the catalog's description of a table, with access to its rows and what the plan knows of it.
type Table struct {
	*catalog.Table
	Rows engine.Rows
	// References are its foreign keys to tables that the site has, and ReferredBy those that lead to it.
	References, ReferredBy []*Reference

	// Wide is the table with its dropped columns after the others. Changes on their way may still have values for those.
	Wide *catalog.Table
	// RecordsMigrations is set if it is a framework's record of those.
	RecordsMigrations bool

	plan     *Plan
	articles []*article
	// joined holds the articles whose SUBSCRIBE BY selects from the table.
	joined []*article
	// uploaded is set if some article of it is UPLOAD ONLY.
	uploaded bool
	// subscribed is set if some remote has the table, though its subscription may be stopped.
	subscribed bool
	// hasCopy is set while the table may be in the middle of a rebuild.
	hasCopy bool
	// Summed is set if it has a rule BY SUM.
	Summed bool
	// watched is set while a restored site records which of its rows are written: see [Plan.WatchLogged].
	watched bool
	// consolidatedView is how the consolidated site sees the table, or nil.
	consolidatedView *View
	// layerColumn is [catalog.LayerColumn] if the table is inherited, and otherwise -1.
	layerColumn int
}

// NeedsLog reports whether a change from the consolidated site must be logged, for this site's remotes or a rebuild.
func (t *Table) NeedsLog() bool {
	// A standby must know when values were written, to decide conflicts by LATEST once it is promoted.
	return t.subscribed || t.uploaded || t.hasCopy || t.InFollows() || t.Timed && t.plan.catalog.Succession.Ready
}

// BySum reports whether a column's conflicts are settled by SUM.
func (t *Table) BySum(column int) bool {
	return t.Summed && t.plan.catalog.Rule(t.ID, t.Columns[column].ID).Method == catalog.BySum
}

// PeersMayWrite reports whether any peer's changes to the table are applied here.
func (t *Table) PeersMayWrite() bool {
	return t.Inherited || slices.ContainsFunc(t.plan.shares, func(s *Share) bool { return s.View(t.ID) != nil && !s.View(t.ID).ReadOnly() })
}

// InFollows reports whether the table is at either end of a FOLLOWS, or of the join of a SUBSCRIBE BY.
func (t *Table) InFollows() bool {
	return len(t.joined) > 0 || slices.ContainsFunc(t.articles, func(a *article) bool { return a.via != nil || len(a.followers) > 0 })
}

// AnyInFollows reports whether [Table.InFollows] holds for any of some tables.
func (p *Plan) AnyInFollows(ids []change.TableID) bool {
	return slices.ContainsFunc(ids, func(id change.TableID) bool { return p.tables[id].InFollows() })
}

// RowName returns a short string that identifies a row among those of all tables. It is the
// same for keys that the table takes as equal, such as 'a' and 'A' under NOCASE.
func (t *Table) RowName(row change.Row) string {
	name := binary.AppendUvarint(make([]byte, 0, 2*sha256.Size), uint64(t.ID))
	if !t.Keyed(row) {
		for i, v := range row {
			if v.Present() {
				name = v.Append(binary.AppendUvarint(name, uint64(t.Columns[i].ID)))
			}
		}
		return shorten(name)
	}
	for i := range t.Columns {
		if slices.Contains(t.Key, i) {
			name = t.appendCanonical(name, i, row[i])
		}
	}
	return shorten(name)
}

// exactName is like RowName, but tells apart the keys that the table takes as equal.
// A remote of another engine may not take them so.
func (t *Table) exactName(row change.Row) string {
	return shorten(t.Identity(row).Append(binary.AppendUvarint(nil, uint64(t.ID))))
}

func (t *Table) appendCanonical(name []byte, column int, v change.Value) []byte {
	return t.Rows.Canonical(column, v).Append(binary.AppendUvarint(name, uint64(t.Columns[column].ID)))
}

func shorten(name []byte) string {
	if len(name) >= sha256.Size {
		digest := sha256.Sum256(name)
		return string(digest[:])
	}
	return string(name)
}

// ChangesIdentity reports whether an update gives a row another identity.
func (t *Table) ChangesIdentity(old, updated change.Row) bool {
	return !t.Keyed(old) || slices.ContainsFunc(t.Key, func(i int) bool { return old[i] != updated[i] })
}
