package route

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/summary"
)

// An OriginLog logs what is for a [LogWriter]'s origin alone, which is sent none of the changes that are routed.
type OriginLog struct{ log *LogWriter }

// ToOrigin is for a LogWriter that has an origin.
func (l *LogWriter) ToOrigin() OriginLog { return OriginLog{log: l} }

// Channel names the channel that takes a table's entries to the origin.
func (o OriginLog) Channel(table change.TableID) string { return o.log.toOrigin.channelOf(table).name }

// Add logs an entry for the origin alone, as it is, unless that has the table UPLOAD ONLY.
func (o OriginLog) Add(c *change.Change) error {
	if o.log.toOrigin.share.UploadsOnly(c.Table) {
		return nil
	}
	o.log.advance()
	return o.log.toOrigin.append(c)
}

// SendUp logs a change to an inherited table for the consolidated site alone, which is the origin.
func (o OriginLog) SendUp(c *change.Change) error {
	o.log.advance()
	return o.log.toOrigin.sendUp(o.log.plan.tables[c.Table].consolidatedView, c)
}

// SendEffect lets the origin have a change that [LogWriter.Add] has routed, and that a trigger here has made of one of the origin's.
// A remote has the rows restated, since its later changes in this transaction may write them again. There need be no origin.
func (o OriginLog) SendEffect(t *Table, c *change.Change) error {
	d := o.log.toOrigin
	if d == nil || d.share.View(t.ID) == nil {
		return nil
	} else if d.share.upward {
		return o.SendUp(c)
	}
	for _, row := range []change.Row{c.Old, c.New} {
		shared, err := d.share.View(t.ID).Contains(row)
		if shared {
			err = o.Restate(t, row, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Restate has a row's present value, or its absence, logged for the origin when the LogWriter closes: only at the
// end of the log can a row be read. An answer undoes a held change, so the origin may not skip it.
func (o OriginLog) Restate(t *Table, row change.Row, answer bool) error {
	return o.log.toOrigin.restate(t, row, answer)
}

// WillRestate reports whether a row waits to be restated to the origin.
func (o OriginLog) WillRestate(v *View, row change.Row) (bool, error) {
	return o.log.toOrigin.willRestate(v.Table, v.Project(row))
}

// Restating reports whether any row of a table may wait to be restated to the origin.
func (o OriginLog) Restating(id change.TableID) bool { return o.log.toOrigin.restatingTables[id] }

// Synchronize logs a sweep for the origin.
func (o OriginLog) Synchronize(id change.TableID, flags change.Flags) error {
	return o.SynchronizeRanges(id, flags, nil)
}

// SynchronizeRanges is [OriginLog.Synchronize] for the rows in some ranges, which the origin must have been told.
func (o OriginLog) SynchronizeRanges(id change.TableID, flags change.Flags, ranges *summary.Ranges) error {
	if o.log.toOrigin.share.UploadsOnly(id) {
		return nil
	}
	return Sweep{Table: id, Flags: flags}.log(o.log, []*destination{o.log.toOrigin}, ranges)
}

// Empty logs a sweep without rows, for a table that has become UPLOAD ONLY. The origin keeps those with changes on their way up.
func (o OriginLog) Empty(id change.TableID, flags change.Flags) error {
	o.log.advance()
	begin := &change.Change{Op: change.BeginSweep, Flags: flags, Table: id}
	return o.log.toOrigin.append(begin, &change.Change{Op: change.EndSweep, Table: id})
}
