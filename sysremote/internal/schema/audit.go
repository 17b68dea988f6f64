package schema

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// findings are the writes that capture has missed, and that an [engine.Auditor] has found.
type findings struct {
	tx *site.Tx
	// lists holds the deletes, the updates and the inserts. In that order they free unique values before they take them.
	lists map[change.Op]*store.Spool
	// unsure lists the tables of which it is not known what has changed, and unrouted those of which only remotes could not be told.
	unsure, unrouted []change.TableID
	// tables lists those that have any change logged.
	tables []change.TableID
}

var findingOrder = []change.Op{change.Delete, change.Update, change.Insert}

func newFindings(tx *site.Tx) *findings {
	f := &findings{tx: tx, lists: map[change.Op]*store.Spool{}}
	for _, op := range findingOrder {
		f.lists[op] = tx.Store.Temp.Spool()
	}
	return f
}

// auditorOf returns nil for an engine whose capture misses nothing unnoticed.
func auditorOf(db engine.DB) engine.Auditor {
	auditor, _ := db.Capture().(engine.Auditor)
	return auditor
}

func (f *findings) add(c *change.Change) error { return f.lists[c.Op].Add(c.Pack()) }

func (f *findings) empty() bool {
	return !slices.ContainsFunc(findingOrder, func(op change.Op) bool { return f.lists[op].Len() > 0 })
}

// audit runs the audit that is due, if any.
func (f *findings) audit() error {
	auditor := auditorOf(f.tx.DB)
	if auditor == nil {
		return nil
	}
	unsure, err := auditor.Audit(f.add)
	for _, id := range unsure {
		f.tx.Logger.Infof("Table %s is compared anew with each peer: it has writes that no trigger saw.", f.tx.Plan.Table(id).Name)
	}
	f.unsure = append(f.unsure, unsure...)
	return err
}

// compareInherited is [engine.Auditor.Compare] at a remote. A table or a column that has lost all its values was more likely
// dropped and made again than emptied on purpose. The consolidated site is then left to compare the table.
func (f *findings) compareInherited(auditor engine.Auditor, t *catalog.Table) (sure bool, err error) {
	changes, counts := f.tx.Store.Temp.Spool(), map[change.Op]int64{}
	// filled counts each column's values, other than NULL and its default, in the rows that were there before.
	updated, filled := make([]bool, len(t.Columns)), make([]int64, len(t.Columns))
	countFilled := func(row change.Row, step int64) {
		for i, v := range row {
			if !t.Columns[i].IsBlank(v) {
				filled[i] += step
			}
		}
	}
	sure, err = auditor.Compare(t.ID, t, func(c *change.Change) error {
		if counts[c.Op]++; c.Op == change.Insert {
			countFilled(c.New, -1)
		}
		for i := 0; c.Op == change.Update && i < len(c.Old); i++ {
			updated[i] = updated[i] || !c.Old[i].Present()
		}
		return changes.Add(c.Pack())
	})
	if err == nil && sure && counts[change.Update]+counts[change.Delete] > 0 {
		kept := -counts[change.Insert]
		err = f.tx.DB.Rows(t).Scan(func(row change.Row) error {
			kept++
			countFilled(row, +1)
			return nil
		})
		// Beside a delete, an update names columns that may not have changed at all.
		for i := 0; counts[change.Delete] == 0 && i < len(updated); i++ {
			sure = sure && (!updated[i] || filled[i] > 0)
		}
		sure = sure && kept > 0
	}
	if err != nil || !sure {
		return false, cmp.Or(err, changes.Clear())
	}
	return true, changes.Drain(func(packed change.Row) error { return f.add(change.Unpack(packed)) })
}

// log adds the changes to the log's present transaction.
func (f *findings) log(log *route.LogWriter) error {
	for _, op := range findingOrder {
		if err := f.lists[op].Drain(func(packed change.Row) error { return f.logChange(log, change.Unpack(packed)) }); err != nil {
			return err
		}
	}
	return nil
}

func (f *findings) logChange(log *route.LogWriter, c *change.Change) error {
	t := f.tx.Plan.Table(c.Table)
	// A row whose delete could not be spelt out may still hold a unique value at other sites. The comparison removes it in time.
	if c.Op != change.Delete && len(t.Uniques) > min(len(t.Key), 1) && slices.Contains(f.unsure, t.ID) {
		return nil
	}
	if !t.PicksOwnIDs() {
		c.Flags = 0
	}
	if t.Timed {
		c.Time = f.tx.Now().UnixMilli()
	}
	if !slices.Contains(f.tables, t.ID) {
		f.tables = append(f.tables, t.ID)
	}
	routed, err := log.AddPartial(c)
	if !routed && !slices.Contains(f.unrouted, t.ID) {
		f.unrouted = append(f.unrouted, t.ID)
	}
	return err
}

// logAlone logs the changes, if there are any, as a transaction of their own.
func (f *findings) logAlone() error {
	if f.empty() {
		return nil
	}
	return f.tx.Log("", f.log)
}

// anyFound reports whether anything was found.
func (f *findings) anyFound() bool { return len(f.tables)+len(f.unsure) > 0 }

// resend has the tables sent whole whose changes could not be logged one by one.
func (f *findings) resend() error {
	r := Restating{Tables: slices.Concat(f.unsure, f.unrouted)}
	if len(r.Tables) == 0 {
		return nil
	}
	if r.Followers = f.tx.Plan.AnyInFollows(r.Tables); r.Followers {
		if err := f.tx.Plan.RebuildFollowers(); err != nil {
			return err
		}
	}
	if err := RestateToRemotes(f.tx, r); err != nil {
		return err
	}
	return sendUp(f.tx, f.unsure, change.Audited)
}

// sendUp logs all rows of those tables that are inherited, for the consolidated site to compare with its own.
func sendUp(tx *site.Tx, tables []change.TableID, flags change.Flags) error {
	for _, id := range tables {
		if !tx.Plan.Table(id).Inherited {
			continue
		}
		send := func(session *apply.Session) error { return session.SendUp(id, flags) }
		if err := tx.InSession(tx.Catalog().Parent().Name, send); err != nil {
			return err
		}
	}
	return nil
}
