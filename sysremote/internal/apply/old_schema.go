package apply

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// mayPredateSchema reports whether a remote's write may have been made when the table had other columns or another key.
func mayPredateSchema(t *route.Table, c *change.Change) bool {
	return t.Rekeyed || len(t.Former) > 0 || t.Unfit != "" || c.Op == change.Insert && !c.New.Whole()
}

// isCurrentWrite reports whether a change is a write that can be read as it is, ahead of its turn. t may be nil.
func isCurrentWrite(t *route.Table, c *change.Change) bool {
	return t != nil && isWrite(c) && !mayPredateSchema(t, c) && identifiesRow(t, c)
}

// submitOutdated brings a remote's change up to date with the table's columns and key, and submits it.
func (a *remoteApplier) submitOutdated(t *route.Table, c *change.Change) error {
	if isWrite(c) && len(t.Former) > 0 && !hasValues(rowOf(c)[:len(t.Columns)]) {
		a.remote.resync[t.ID] = true
		return a.session.addException(store.Held, a.remote.name, t, c, nil,
			"the table no longer has any of its columns"+columnRenameAdvice(t, c.New))
	}
	if c.Op == change.Insert {
		fillAddedColumns(t, c.New)
	}
	if !t.Rekeyed || usesPresentKey(t, a.remote.share.View(t.ID), c) {
		return a.submit(t, c)
	}
	// The remote cannot know the key that its row has here, so it is sent the table anew.
	if a.remote.resync[t.ID] = true; c.Op == change.Ask {
		return nil
	}
	if found, err := a.addPresentKey(t, c); !found {
		return err
	}
	a.identity.keyIsLocal = true
	defer func() { a.identity.keyIsLocal = false }()
	return a.submit(t, c)
}

// translateIDs translates a change to a table or to columns that were this site's own, and have since
// become the consolidated site's and got its ids. It returns the table under its present id.
func (a *remoteApplier) translateIDs(t *route.Table, c *change.Change) *route.Table {
	from, tables := t.Wide, a.session.Plan.Catalog().Tables
	if at := slices.IndexFunc(tables, func(other *catalog.Table) bool { return other.Was == t.ID }); at >= 0 {
		t = a.session.Plan.Table(tables[at].ID)
		a.remote.resync[t.ID] = true // The remote cannot tell that it had written these rows, and a sweep may have removed them.
	} else if !slices.ContainsFunc(t.Columns, func(column catalog.Column) bool { return column.Was != 0 }) {
		return t
	}
	c.Table, c.Old, c.New = t.ID, translateRow(from, t, c.Old), translateRow(from, t, c.New)
	return t
}

func translateRow(from *catalog.Table, to *route.Table, row change.Row) change.Row {
	if row == nil {
		return nil
	}
	translated := make(change.Row, len(to.Wide.Columns))
	for i, v := range row {
		id := from.Columns[i].ID
		at := slices.IndexFunc(to.Columns, func(column catalog.Column) bool { return column.Was == id })
		if at < 0 {
			at = to.Wide.Position(id)
		}
		if at >= 0 && v.Present() {
			translated[at] = v
		}
	}
	return translated
}

// fillAddedColumns gives a row that was written without a column the value that all rows got when it was added.
func fillAddedColumns(t *route.Table, row change.Row) {
	for i, column := range t.Columns {
		if column.Fill != "" && !row[i].Present() {
			row[i], _ = column.Filling()
		}
	}
}

// usesPresentKey reports whether a change identifies its row as the table now does. v may be nil.
func usesPresentKey(t *route.Table, v *route.View, c *change.Change) bool {
	row := rowOf(c)[:len(t.Columns)]
	if len(t.Key) == 0 {
		return c.Op == change.Insert || v != nil && v.MatchesColumns(row)
	}
	return hasKey(t, row)
}

// addPresentKey gives a change the key that its row has now. If that cannot be found, it holds the change.
func (a *remoteApplier) addPresentKey(t *route.Table, c *change.Change) (found bool, err error) {
	var stored change.Row
	reason := "it was made when the table had another key, and its row cannot be told by the present one"
	if c.Op != change.Insert {
		stored, err = findByOldKey(a.session.DB, t, c)
	} else if stored, err = t.Rows.Insert(c.New[:len(t.Columns)]); err == nil {
		// That was only to have the table pick a key. Whether the remote may add the row is yet to be judged.
		_, err = t.Rows.Delete(t.Identity(stored))
	} else if why := holdErrorOf(err); why != nil {
		stored, err, reason = nil, nil, why.reason
	}
	if err != nil {
		return false, err
	}
	if stored == nil {
		return false, a.session.addException(store.Held, a.remote.name, t, c, nil, reason)
	}
	if v := a.remote.share.View(t.ID); v != nil {
		stored = v.Project(stored)
	}
	for i, v := range t.Identity(stored) {
		if row := rowOf(c); !row[i].Present() {
			row[i] = v
		}
	}
	return true, nil
}

// findByOldKey returns the row that an update or a delete means by a key that the table no
// longer has, or nil unless that is certain. The change may have values of dropped columns.
func findByOldKey(db engine.DB, t *route.Table, c *change.Change) (change.Row, error) {
	keyless := *t.Table
	keyless.Key = nil
	rows, width := db.Rows(&keyless), len(t.Columns)
	// An update carries its key, and the old values of what it sets.
	key := slices.Clone(c.Old)
	for i, v := range c.New {
		if v.Present() {
			key[i] = change.Value{}
		}
	}
	keyColumnDropped := hasValues(key[width:])
	if keyColumnDropped && !hasValues(key[:width]) {
		return nil, nil
	}
	for _, identity := range []change.Row{c.Old[:width], key[:width]} {
		if !hasValues(identity) {
			continue
		}
		if stored, count, err := rows.Find(identity); count == 1 || err != nil {
			return stored, err
		} else if count > 1 || keyColumnDropped {
			break
		}
	}
	return nil, nil
}

// cutDroppedColumns takes the values of dropped columns out of a change, and reports whether anything is left to apply.
func cutDroppedColumns(t *route.Table, c *change.Change) (anyLeft bool) {
	width := len(t.Columns)
	c.Old, c.New = c.Old[:min(width, len(c.Old))], c.New[:min(width, len(c.New))]
	return c.Op != change.Update || hasValues(c.New)
}

// holdDroppedColumns is cutDroppedColumns for a remote's change. It holds the values that the remote wrote to them.
func holdDroppedColumns(s *Session, remote string, t *route.Table, c *change.Change) (anyLeft bool, err error) {
	if len(t.Former) == 0 {
		return true, nil
	}
	before, written := c.Old, c.New
	anyLeft = cutDroppedColumns(t, c)
	dropped, advice := written[len(c.New):], columnRenameAdvice(t, written)
	// To empty a column is a write too, if the column may live on.
	if !hasNonNull(dropped) && (c.Op != change.Update || advice == "") {
		return anyLeft, nil
	}
	old := slices.Concat(t.Identity(rowOf(c)), before[len(c.Old):])
	lost := &change.Change{Op: change.Update, Old: old, New: append(make(change.Row, len(c.New)), dropped...)}
	reason := "the table no longer has the column; the rest of the change is not affected" + advice
	return anyLeft, s.addException(store.Held, remote, t, lost, nil, reason)
}

// fitToOwnMigration adapts the consolidated site's changes to a migration that only this site has run so far.
func (a *consolidatedApplier) fitToOwnMigration(changes []change.Change) (fitted []change.Change, err error) {
	if a.migratedFirst == nil {
		a.migratedFirst = new(a.session.Plan.Catalog().Ahead())
	}
	if !*a.migratedFirst {
		return changes, nil
	}
	for i, c := range changes {
		t := a.session.Plan.Table(c.Table)
		migrated := t.Ahead && t.Unfit == "" && c.Op <= change.Restate
		switch {
		case migrated && !cutDroppedColumns(t, &c):
		case migrated && c.Old != nil && len(t.Key) == 0 && t.Rekeyed:
			reason := a.unseen.peer + " still goes by the key that this site's migration has dropped"
			if err := a.session.addException(store.Held, a.unseen.peer, t, &changes[i], nil, reason); err != nil {
				return nil, err
			}
		default:
			fitted = append(fitted, c)
		}
	}
	return fitted, nil
}

// retyped reports whether a column has a remote's old value, as a change of the column's type has converted it.
func retyped(column catalog.Column, old, local change.Value) bool {
	converts := column.Type != "" && !catalog.SameName(column.Type, "ANY") && !catalog.SameName(column.Type, "BLOB")
	spelling := func(v change.Value) string {
		if v.Kind() == change.Text {
			return v.Bytes()
		}
		return v.String()
	}
	isScalar := func(v change.Value) bool { return v.Kind() > change.Null && v.Kind() != change.Blob }
	return converts && old.Kind() != local.Kind() && isScalar(old) && isScalar(local) &&
		strings.TrimSuffix(spelling(old), ".0") == strings.TrimSuffix(spelling(local), ".0")
}
