package apply

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A remote that a restore has made its consolidated site forget, for one, has no log in common with it. A row that only one of
// the two has was either inserted there or deleted at the other. It stays, and a person is told where it may be the latter.

// HadTable reports whether a former site, which may be nil, shared a table with its consolidated site.
func HadTable(f *store.OutOfStep, name string) bool {
	return f != nil && slices.ContainsFunc(f.Tables, func(had string) bool { return catalog.SameName(had, name) })
}

// returned is for a row that only the consolidated site had.
func (d Doubts) returned(t *route.Table, row change.Row) error {
	s := d.session
	reason := fmt.Sprintf("%s had this row and %s lacked it, so it has stayed. It may have been deleted in the time that %[1]s has lost",
		s.Plan.Catalog().Parent().Name, s.siteName())
	return d.unmade(t, &change.Change{Op: change.Delete, Old: row}, reason)
}

// sentUp is for a table with rows that only the remote had.
func (d Doubts) sentUp(t *route.Table) error {
	s := d.session
	return d.Table(t, fmt.Sprintf("rows that only %s had have gone up to %s. If %[2]s had deleted any of them, they are back",
		s.siteName(), s.Plan.Catalog().Parent().Name))
}

// A comparedLoad compares the first load of such a remote with the rows that it has, and hands it on to another Applier.
type comparedLoad struct {
	Applier
	session *Session
	former  *store.OutOfStep
	// loaded says how many of each row without a key are left to be matched. It is nil once the load is applied.
	loaded *store.SpillMap
	// unmatched is how many of each table's own rows the load has not had so far, if that matters.
	unmatched map[*route.Table]int64
}

// WatchFirstLoad returns an Applier whose first transaction is that load.
func WatchFirstLoad(s *Session, next Applier, f *store.OutOfStep) (Applier, error) {
	l := &comparedLoad{Applier: next, session: s, former: f, loaded: s.Store.Temp.SpillMap(), unmatched: map[*route.Table]int64{}}
	for _, v := range s.Plan.Share(s.Plan.Catalog().Parent().Name).Views() {
		if t := v.Table; f.Removed && HadTable(f, t.Name) {
			err := t.Rows.Scan(func(change.Row) error {
				l.unmatched[t]++
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return l, nil
}

func (l *comparedLoad) Apply(changes []change.Change, from LogPosition) error {
	if l.loaded == nil {
		return l.Applier.Apply(changes, from)
	}
	for i := range changes {
		if err := l.compare(&changes[i]); err != nil {
			return err
		}
	}
	return l.Applier.Apply(changes, from)
}

func (l *comparedLoad) compare(c *change.Change) error {
	t := l.session.Plan.Table(c.Table)
	if c.Op != change.Insert || t == nil || !t.Inherited || !HadTable(l.former, t.Name) {
		return nil
	}
	name := t.RowName(c.New)
	_, had, found, err := getCounted(l.loaded, name)
	if err == nil && !found {
		_, had, err = t.Rows.Find(t.Identity(c.New))
	}
	if err == nil && !t.Keyed(c.New) {
		err = putCounted(l.loaded, name, nil, max(had-1, 0))
	}
	if had > 0 {
		l.unmatched[t]--
	} else if err == nil && l.former.Forgotten {
		err = l.session.Doubts().returned(t, c.New)
	}
	return err
}

func (l *comparedLoad) Commit() error {
	if err := l.Applier.Commit(); err != nil || l.loaded == nil {
		return err
	}
	for _, v := range l.session.Plan.Share(l.session.Plan.Catalog().Parent().Name).Views() {
		if l.unmatched[v.Table] > 0 {
			if err := l.session.Doubts().sentUp(v.Table); err != nil {
				return err
			}
		}
	}
	loaded := l.loaded
	l.loaded = nil
	return loaded.Clear()
}
