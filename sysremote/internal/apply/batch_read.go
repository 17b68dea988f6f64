package apply

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// A readAhead reads what the rules are likely to, for [route.Plan.Batch]. It decides nothing, so it ignores errors,
// and a wrong guess costs only time.
type readAhead struct {
	session *Session
	// remote is nil for the consolidated site's changes.
	remote *remoteApplier
	rows   engine.Batch
	// written holds, by name, what the changes so far are expected to leave: a row, nil for none, or unknownRow.
	written map[string]change.Row
	// tables holds those that the changes so far are to.
	tables map[change.TableID]bool
}

var unknownRow = change.Row{}

func (a *readAhead) read(c *change.Change) {
	t := a.session.Plan.Table(c.Table)
	if t == nil || t.Unfit != "" || c.Op > change.Restate || !a.fits(t, c) {
		return
	}
	now := *c
	now.Old, now.New = cutTo(t, c.Old), cutTo(t, c.New)
	if c = &now; !identifiesRow(t, c) {
		return
	}
	a.tables[t.ID] = true
	a.readNames(t, c)
	name, stored, known := t.RowName(rowOf(c)), c.Old, true
	if t.Keyed(rowOf(c)) {
		var err error
		if stored, known = a.written[name]; !known {
			stored, err = t.Rows.FindOne(rowOf(c))
		}
		known = err == nil && (stored == nil || len(stored) > 0)
	}
	if c.Op == change.Insert {
		stored, known = nil, true
	}
	var row change.Row
	if known && c.New != nil && (stored != nil || c.Op != change.Update) {
		row = a.outcome(t, c, stored)
		known = row != nil
	}
	if a.written[name] = row; !known {
		a.written[name] = unknownRow
		return
	}
	if stored != nil && row != nil && t.ChangesIdentity(stored, row) && t.Keyed(row) {
		_, _ = t.Rows.FindOne(row)
		a.written[name], a.written[t.RowName(row)] = nil, row
	}
	t.ReadAhead(stored, row)
	if a.remote != nil {
		a.readReferences(t, c, stored, row)
	}
}

// fits reports whether a change has a value or none for each of the table's columns, and maybe for dropped ones after those.
func (a *readAhead) fits(t *route.Table, c *change.Change) bool {
	short := func(row change.Row) bool { return row != nil && len(row) < len(t.Columns) }
	return rowOf(c) != nil && !short(c.Old) && !short(c.New)
}

func cutTo(t *route.Table, row change.Row) change.Row {
	if row == nil {
		return nil
	}
	return row[:len(t.Columns)]
}

// outcome returns the row that a change is expected to leave, or nil if that is not known.
func (a *readAhead) outcome(t *route.Table, c *change.Change, stored change.Row) change.Row {
	set := c.New
	if c.Op == change.Update && a.remote != nil && !stored.Matches(c.Old) {
		local := localChange{Change: *c, asked: c, stored: stored}
		if respellOld(t, &local) != nil {
			return nil
		}
		resolved, err := a.session.conflicts().resolveUpdate(t, &local.Change, stored)
		if err != nil {
			return nil
		}
		set = resolved.set
	}
	row, err := a.rows.Predict(t.Table, stored, set)
	if err == nil {
		return row
	} else if stored == nil {
		return set
	}
	return stored.With(set)
}

// readNames reads the holds and aliases of a change's rows, and of those that it refers to.
func (a *readAhead) readNames(t *route.Table, c *change.Change) {
	if a.remote == nil {
		return
	}
	holds, identity, makers := a.remote.holds, a.remote.identity, a.remote.remote.makers
	if !holds.anyHeld && !identity.anyAlias && !makers.AnyAlias() {
		return
	}
	names := parentsOf(t, c)
	for _, row := range rowsOf(t, c) {
		names = append(names, t.RowName(row))
	}
	for _, name := range names {
		_, _ = holds.isHeld(name)
		_, _ = identity.alias(name)
		_, _, _ = makers.Alias(t, name)
	}
	_, _ = holds.onlyFreedSpace(t, c)
	if c.Op == change.Update {
		for _, name := range columnNames(t, c) {
			_, _ = holds.isHeld(name)
		}
	}
}

func (a *readAhead) readReferences(t *route.Table, c *change.Change, stored, row change.Row) {
	for _, r := range t.References {
		if row != nil && r.Readable() && setsAny(c, r.Columns) && r.ParentOf(row) != "" {
			if parent, _ := r.Parent(row); parent != nil {
				r.To.ReadAhead(parent, parent)
			}
		}
	}
	for _, r := range t.ReferredBy {
		// An earlier change to the children's table may give the rules a reason to look.
		if stored != nil && r.Readable() && detached(r, stored, row) && (a.tables[r.From.ID] || a.remote.tx.writer.children.mustLook(r)) {
			_ = r.Children(stored, func(child change.Row) error {
				r.From.ReadAhead(child, child)
				return nil
			})
		}
	}
}
