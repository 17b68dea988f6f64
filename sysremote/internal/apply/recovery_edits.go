package apply

import (
	"cmp"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// An edit sums up what was done to a row at a restored site that a remote has not had.
// It leaves out what was recovered from other remotes.
type edit struct {
	// touched is set if the log has any entry on the row, even a restatement.
	touched bool
	// added is how many more there are of a row without a key.
	added int64
	// columns has a value for each column that was written: the difference made to it under SUM, or else NULL.
	columns change.Row
}

func (e edit) written() bool { return hasValues(e.columns) }

func (e edit) setAllWritten() {
	for i := range e.columns {
		e.columns[i] = change.NullValue()
	}
}

// An editIndex holds the edit of each row, read from the log for one remote.
type editIndex struct {
	session *Session
	rows    *store.Scratch
}

func newEditIndex(s *Session, r *remote) (*editIndex, error) {
	x := &editIndex{session: s, rows: s.Store.Scratch()}
	streams, err := s.Store.Streams(r.name)
	for i := 0; err == nil && i < len(streams); i++ {
		// The remote has the first changes already: they were logged again after the restore.
		skip, inBackupSweep := streams[i].Recovery.Had, false
		err = s.eachLogged(streams[i].Stream, r.seen[streams[i].Channel], func(t *route.Table, c *change.Change) (err error) {
			switch skip--; {
			case skip >= 0:
			case c.Op == change.BeginSweep:
				// If the store lists the rows that were written without capture, the sweep only restates the backup.
				inBackupSweep, err = s.Store.IsUnlogged(t.ID, "")
			case c.Op == change.EndSweep:
				inBackupSweep = false
			case c.Op == change.Restate && !inBackupSweep, isWrite(c) && c.Flags&change.Reclaimed == 0:
				err = x.add(t, c)
			}
			return err
		})
	}
	return x, err
}

func (x *editIndex) add(t *route.Table, c *change.Change) error {
	name := t.RowName(rowOf(c))
	e, err := x.logged(t, name)
	if err != nil {
		return err
	}
	switch c.Op {
	case change.Insert:
		e.setAllWritten()
		e.added++
	case change.Delete:
		e.setAllWritten()
		e.added--
	case change.Update:
		for i, v := range c.New {
			if v.Present() {
				e.columns[i] = x.accumulate(t, i, e.columns[i], c.Old[i], v)
			}
		}
	}
	return putCounted(x.rows, name, e.columns, e.added)
}

// accumulate adds an update to the difference made so far, or returns NULL if there is none to tell. A middle site cannot
// tell it for an inherited table: its log has differences that it got back from above, which its remotes have had.
func (x *editIndex) accumulate(t *route.Table, column int, soFar, old, updated change.Value) change.Value {
	bySum := x.session.Plan.Catalog().Rule(t.ID, t.Columns[column].ID).Method == catalog.BySum
	if bySum && !t.Inherited && soFar.Kind() != change.Null {
		if total, ok := addDifference(t.Columns[column], cmp.Or(soFar, change.Int(0)), old, updated); ok {
			return total
		}
	}
	return change.NullValue()
}

// logged returns what the log says of the named row.
func (x *editIndex) logged(t *route.Table, name string) (edit, error) {
	columns, added, found, err := getCounted(x.rows, name)
	if !found {
		columns = make(change.Row, len(t.Columns))
	}
	return edit{touched: found, added: added, columns: columns}, err
}

// of returns a row's edit. A row that was written before capture worked again counts as written in every column.
func (x *editIndex) of(t *route.Table, row change.Row) (edit, error) {
	name := t.RowName(row)
	e, err := x.logged(t, name)
	if err != nil {
		return e, err
	}
	unlogged, err := x.session.Store.IsUnlogged(t.ID, name)
	if unlogged {
		e.touched = true
		e.setAllWritten()
	}
	return e, err
}

// eachLogged calls each for the entries of a stream's log after a commit, in order.
func (s *Session) eachLogged(stream store.Stream, after offsets.Offset, each func(*route.Table, *change.Change) error) error {
	var block message.Block
	return s.Store.Queue(stream, after, func(e store.Entry) (bool, error) {
		encoded, err := s.Store.Block(e)
		if err == nil {
			err = block.Decode([]byte(encoded), s.Plan.Describe, true)
		}
		for _, tx := range block.Transactions {
			isLater := tx.Commit.Offset == 0 || tx.Commit.Offset > after
			for i := 0; isLater && err == nil && i < len(tx.Changes); i++ {
				if t := s.Plan.Table(tx.Changes[i].Table); t != nil {
					err = each(t, &tx.Changes[i])
				}
			}
		}
		return true, err
	})
}
