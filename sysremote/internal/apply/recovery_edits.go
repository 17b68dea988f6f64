package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// An edit sums up what a restored site has done to a row, and a remote has not had by any path.
type edit struct {
	// touched is set if the remote may lack the row for that reason, and created if it was inserted.
	touched, created bool
	// doubtful is set if the row may have been written without this site knowing how.
	doubtful bool
	// unlogged is set if it was written while capture was broken. It is not stored.
	unlogged bool
	// added is how many more there are of a row without a key.
	added int64
	// columns has a value for each column that was written: the difference made to it under SUM, or else NULL.
	// was holds what those columns had before, where that is known.
	columns, was change.Row

	// The rest is about all writes since the summary. changed is set if there are any, and listed if one of them is no edit.
	changed, listed bool
	// summarized is the row as the summary has it, or empty if it was not there. addedSince is as added.
	summarized change.Row
	addedSince int64
}

func newEdit(t *route.Table) edit {
	width := len(t.Columns)
	return edit{columns: make(change.Row, width), was: make(change.Row, width), summarized: make(change.Row, width)}
}

func (e *edit) flags() []*bool {
	return []*bool{&e.touched, &e.created, &e.doubtful, &e.changed, &e.listed}
}

func (e *edit) encode() string {
	row := change.Row{change.Int(e.added), change.Int(e.addedSince)}
	for _, flag := range e.flags() {
		row = append(row, change.Bool(*flag))
	}
	return slices.Concat(row, e.columns, e.was, e.summarized).Encode()
}

func decodeEdit(encoded string) (e edit, err error) {
	row, err := change.DecodeRow(encoded)
	if err != nil {
		return e, err
	}
	e.added, e.addedSince, row = row[0].Int(), row[1].Int(), row[2:]
	for _, flag := range e.flags() {
		*flag, row = row[0].Int() != 0, row[1:]
	}
	width := len(row) / 3
	e.columns, e.was, e.summarized = row[:width], row[width:2*width], row[2*width:]
	return e, nil
}

func (e *edit) written() bool { return hasValues(e.columns) }

// setAllWritten notes a write of the whole row, which may have been old before.
func (e *edit) setAllWritten(old change.Row) {
	for i := range e.columns {
		if old != nil && !e.columns[i].Present() {
			e.was[i] = old[i]
		}
		e.columns[i] = change.NullValue()
	}
}

// forget takes back the edit of a row that this site has inserted, and no longer has under that key.
func (e *edit) forget() {
	e.touched, e.created, e.added = false, false, 0
	clear(e.columns)
	clear(e.was)
}

// An editIndex holds the edit of each row, read from the log for one remote.
type editIndex struct {
	session *Session
	share   *route.Share
	rows    *store.SpillMap
	// has is what the remote has of each origin.
	has store.OriginsByChannel
	// channels gives each table's.
	channels catalog.Arrangement
	// backups holds the tables that were restated as the backup had them, since capture was broken.
	backups map[change.TableID]bool
	// outdated lists, by table, the rows that the summary may no longer describe, although the remote has them so.
	outdated map[change.TableID]*store.Spool
}

func newEditIndex(s *Session, r *remote) (_ *editIndex, err error) {
	x := &editIndex{
		session: s, share: r.share, rows: s.Store.Temp.SpillMap(), channels: s.Plan.Arrangement(r.name),
		outdated: map[change.TableID]*store.Spool{}, backups: map[change.TableID]bool{},
	}
	if x.has, err = s.Store.RecoveredOrigins.All(r.name); err != nil {
		return nil, err
	}
	if err := eachFormer(s, x.addFormer); err != nil {
		return nil, err
	}
	streams, err := s.Store.Peers.Streams(r.name)
	for i := 0; err == nil && i < len(streams); i++ {
		err = x.addStream(streams[i])
	}
	return x, err
}

func (x *editIndex) remoteHas(c loggedChange) bool {
	return x.has[x.channels.ChannelOf(c.Table)].Has(c.Name)
}

func (x *editIndex) addFormer(c loggedChange) error {
	v := x.share.View(c.Table)
	if v == nil || x.remoteHas(c) {
		return nil
	}
	c.Old, c.New = v.Project(c.Old), v.Project(c.New)
	return x.addWrite(c.table, c.Change)
}

func (x *editIndex) addStream(st *store.StreamState) error {
	// The remote has the first changes already: they were logged again after the restore.
	repeated, inSweep, sweepIsBackup := st.Recovery.Had, false, false
	return eachLogged(x.session, st.Stream, st.Recovery.Fork, func(c loggedChange) (err error) {
		switch repeated--; {
		case repeated >= 0 || c.table == nil:
		case c.Op == change.BeginSweep:
			// If the store lists the rows that were written without capture, the sweep only restates the backup.
			inSweep = true
			sweepIsBackup, err = x.session.Store.UnloggedRows.Has(c.Table, "")
			x.backups[c.Table] = sweepIsBackup
		case c.Op == change.EndSweep:
			inSweep = false
		case c.Op == change.Restate && inSweep && !sweepIsBackup:
			err = x.modify(c.table, c.Old, func(e *edit) { e.touched, e.doubtful = true, true })
		case c.Op == change.Restate && inSweep && len(c.table.Key) == 0:
			err = x.addUnloggedCopies(c.table, c.Old)
		case c.Op == change.Restate && !inSweep && c.table.InFollows():
			err = x.modify(c.table, c.Old, func(e *edit) { e.touched = true })
		case isWrite(c.Change):
			isEdit := c.Flags&change.Recovered == 0 && !x.remoteHas(c)
			if c.place > x.session.Recovery.Asked {
				err = x.addSinceSummary(c, isEdit)
			}
			if isEdit && err == nil {
				err = x.addWrite(c.table, c.Change)
			}
		}
		return err
	})
}

// addUnloggedCopies takes in the inserts of a row without a key that were made while capture was broken.
func (x *editIndex) addUnloggedCopies(t *route.Table, row change.Row) error {
	for n := int64(1); ; n++ {
		if found, err := x.session.Store.UnloggedRows.Has(t.ID, store.UnloggedCopy(t.RowName(row), n)); !found {
			return err
		}
		if err := x.addWrite(t, &change.Change{Op: change.Insert, New: row}); err != nil {
			return err
		}
	}
}

// addSinceSummary keeps a row as the summary has it. If the remote has sent nothing of its range, that is how the remote has it.
func (x *editIndex) addSinceSummary(c loggedChange, isEdit bool) error {
	isNew := false
	err := x.modify(c.table, rowOf(c.Change), func(e *edit) {
		if !e.changed {
			e.changed = true
			copy(e.summarized, c.Old)
		}
		e.addedSince += rowsAdded(c.Op)
		isNew, e.listed = !isEdit && !e.listed, e.listed || !isEdit
	})
	if err != nil || !isNew {
		return err
	}
	if x.outdated[c.Table] == nil {
		x.outdated[c.Table] = x.session.Store.Temp.Spool()
	}
	return x.outdated[c.Table].Add(c.table.Identity(rowOf(c.Change)))
}

func rowsAdded(op change.Op) int64 {
	switch op {
	case change.Insert:
		return +1
	case change.Delete:
		return -1
	}
	return 0
}

// addWrite takes in an insert, update or delete, as it goes down or up.
func (x *editIndex) addWrite(t *route.Table, c *change.Change) error {
	if rows := rowsOf(t, c); len(rows) == 2 {
		if err := x.addWrite(t, &change.Change{Op: change.Delete, Old: rows[0]}); err != nil {
			return err
		}
		return x.addWrite(t, &change.Change{Op: change.Insert, New: rows[1]})
	}
	return x.modify(t, rowOf(c), func(e *edit) {
		switch keyed := t.Keyed(rowOf(c)); {
		case c.Op == change.Update:
			x.addUpdate(t, e, c)
		case c.Op == change.Delete && keyed && e.created:
			e.forget()
			return
		default:
			e.created = c.Op == change.Insert && keyed && !e.written()
			e.added += rowsAdded(c.Op)
			e.setAllWritten(c.Old)
		}
		e.touched = true
	})
}

func (x *editIndex) addUpdate(t *route.Table, e *edit, c *change.Change) {
	for i, v := range c.New {
		if !v.Present() {
			continue
		}
		soFar := e.columns[i]
		if e.columns[i] = change.NullValue(); !soFar.Present() {
			e.was[i] = c.Old[i]
		}
		if addsUp(x.session, t, i) && soFar.Kind() != change.Null && c.Old[i].Present() {
			if total, ok := addDifference(t.Columns[i], cmp.Or(soFar, change.Int(0)), c.Old[i], v); ok {
				e.columns[i] = total
			}
		}
	}
}

// addsUp reports whether the log tells the differences made to a column under SUM. It does not below a site of the
// first release, since what a recovery has brought back from there cannot be told from what is new.
func addsUp(s *Session, t *route.Table, column int) bool {
	return t.BySum(column) && (!t.Inherited || s.Plan.Catalog().Parent().Upgraded)
}

func (x *editIndex) modify(t *route.Table, row change.Row, modify func(*edit)) error {
	name := t.RowName(row)
	e, err := x.logged(t, name)
	if err != nil {
		return err
	}
	modify(&e)
	return x.rows.Put(name, e.encode())
}

// logged returns what the log says of the named row.
func (x *editIndex) logged(t *route.Table, name string) (edit, error) {
	encoded, err := x.rows.Get(name)
	if encoded == "" {
		return newEdit(t), err
	}
	return decodeEdit(encoded)
}

// of returns a row's edit. A row that was written before capture worked again counts as written in every column.
func (x *editIndex) of(t *route.Table, row change.Row) (edit, error) {
	name := t.RowName(row)
	e, err := x.logged(t, name)
	if err != nil {
		return e, err
	}
	rows := x.session.Store.UnloggedRows
	unlogged, err := rows.Has(t.ID, name)
	if unlogged {
		e.touched, e.unlogged = true, true
		e.setAllWritten(nil)
		if err == nil && t.AutoKey && !e.created {
			e.created, err = x.wasNotInBackup(t, row)
		}
	} else if x.backups[t.ID] && err == nil {
		unlogged, err = rows.Has(t.ID, store.MaybeUnlogged(name))
		e.touched, e.doubtful = e.touched || unlogged, e.doubtful || unlogged
	}
	return e, err
}

// wasInBackup reports whether a row that is missing is known to have been deleted while capture was broken.
func (x *editIndex) wasInBackup(t *route.Table, row change.Row) (bool, error) {
	sampler, samples := x.session.DB.Capture().(engine.KeySampler)
	if !samples || !x.backups[t.ID] || !t.Keyed(row) {
		return false, nil
	}
	return x.session.Store.UnloggedRows.Has(t.ID, store.SampledKey(sampler.SampleKey(t.Table, row)))
}

// wasNotInBackup reports whether a row that was written while capture was broken is known to have been inserted then.
func (x *editIndex) wasNotInBackup(t *route.Table, row change.Row) (bool, error) {
	if all, err := x.session.Store.UnloggedRows.Has(t.ID, store.AllKeysSampled); !all || !x.backups[t.ID] || err != nil {
		return false, err
	}
	was, err := x.wasInBackup(t, row)
	return !was, err
}

func (x *editIndex) clear() error {
	for _, rows := range x.outdated {
		if err := rows.Clear(); err != nil {
			return err
		}
	}
	return x.rows.Clear()
}
