package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
)

// An auditor keeps the role [engine.Auditor] for the capture.
type auditor struct {
	db       *database
	schedule auditSchedule
	// doubted holds the tables in which a write has met a row that differs from the digest. The value is set once the
	// present transaction has audited the table. It outlasts a rollback.
	doubted map[change.TableID]bool
	// damaged lists the tables that cannot be read, and so show as not checked.
	damaged []change.TableID
}

// maxDoubted is how many tables are doubted one by one, since each takes a rollback.
const maxDoubted = 3

func (c *capture) Track() error {
	db := c.db
	if there, err := db.digests.stored(); err != nil {
		return err
	} else if !there {
		if err := db.ddl.run(digestObjects...); err != nil {
			return err
		}
		db.digests.discard()
	}
	ids, err := db.conn.All("SELECT DISTINCT table_id FROM main." + digestTable)
	for _, id := range ids {
		if id := change.TableID(id[0].Int()); err == nil && c.table(id) == nil {
			err = db.digests.drop(id)
		}
	}
	for i := 0; err == nil && i < len(c.tables); i++ {
		err = db.auditor.track(c.tables[i])
	}
	return err
}

func (c *capture) table(id change.TableID) *catalog.Table {
	if at := slices.IndexFunc(c.tables, func(t *catalog.Table) bool { return t.ID == id }); at >= 0 {
		return c.tables[at]
	}
	return nil
}

// open returns a table as the digest reads it, and its digest or nil.
func (a *auditor) open(id change.TableID, table *catalog.Table) (*digestedTable, *tableDigest, error) {
	r := a.db.rowsOf(table)
	if err := r.bind(); err != nil {
		return nil, nil, err
	}
	t, err := a.db.digests.of(id)
	return r.digested(), t, err
}

func (a *auditor) track(table *catalog.Table) error {
	d, t, err := a.open(table.ID, table)
	if err != nil || t != nil && t.shape.Equal(d.shape) {
		return err
	}
	a.schedule.setChecked(table.ID, time.Now())
	return d.buildDigest()
}

func (c *capture) Tracks(id change.TableID) (bool, error) {
	t, err := c.db.digests.of(id)
	return t != nil, err
}

func (c *capture) Forget(id change.TableID) error { return c.db.digests.drop(id) }

func (c *capture) Checked() map[change.TableID]time.Time { return c.db.auditor.schedule.read().Checked }

// A pagePlace names a page of the digest by its table and its first key. The zero value is before all pages.
type pagePlace struct {
	table change.TableID
	first string
}

// nextSuspect returns the first page after a place that is to be compared.
func (a *auditor) nextSuspect(after pagePlace) (next pagePlace, found bool, err error) {
	if err := a.db.digests.flush(); err != nil {
		return next, false, err
	}
	row, err := a.db.conn.First("SELECT table_id, first FROM main."+digestTable+" INDEXED BY "+digestTable+"_suspect "+
		"WHERE suspect AND (table_id, first) > (?, ?) ORDER BY table_id, first LIMIT 1", change.Int(after.table), change.BlobOf(after.first))
	if row == nil {
		return next, false, err
	}
	return pagePlace{change.TableID(row[0].Int()), row[1].Bytes()}, true, nil
}

// An audit is one call of Audit.
type audit struct {
	*auditor
	// each is nil if the audit only looks, and ends with errDiffers when there is anything to write.
	each   func(*change.Change) error
	unsure []change.TableID
	// bytes counts what has been read.
	bytes int64
}

func (c *capture) Audit(each func(*change.Change) error) (unsure []change.TableID, err error) {
	each = c.db.speller.loading(nil, each)
	if there, err := c.db.digests.stored(); !there {
		return nil, err
	}
	a := &audit{auditor: &c.db.auditor, each: each}
	for _, step := range []func() error{a.compareDoubted, a.compareSuspects, a.compareNext} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return a.unsure, nil
}

func always() bool { return true }

func (a *audit) compareDoubted() error {
	for _, id := range slices.Sorted(maps.Keys(a.doubted)) {
		if a.doubted[id] {
			continue
		}
		if _, err := a.compareTable(id, a.db.capture.table(id), digest.Unkeyed, always); err != nil {
			return err
		}
		a.doubted[id] = true
	}
	return nil
}

// compareSuspects compares each suspect page once. It has no budget: a captured change that did not fit
// its page was dropped, and must be logged together with the rest of its transaction.
func (a *audit) compareSuspects() error {
	for place := (pagePlace{}); ; {
		next, found, err := a.nextSuspect(place)
		if !found {
			return err
		}
		pages := 0
		onePage := func() bool { pages++; return pages == 1 }
		if _, err := a.compareTable(next.table, a.db.capture.table(next.table), next.first, onePage); err != nil {
			return err
		}
		place = next
	}
}

// compareNext goes on through the tables from where the last audit stopped.
func (a *audit) compareNext() error {
	s := &a.schedule
	if !s.due() {
		return nil
	}
	budget, err := s.begin()
	if err != nil {
		return err
	}
	defer func() { s.end(a.bytes) }()
	tables := slices.SortedFunc(slices.Values(a.db.capture.tables), func(a, b *catalog.Table) int { return cmp.Compare(a.ID, b.ID) })
	a.bytes = 0
	for _, table := range tables {
		if table.ID < s.state.Table || slices.Contains(a.damaged, table.ID) {
			continue
		}
		key, err := s.keyIn(table.ID)
		if err == nil {
			key, err = a.compareTable(table.ID, table, key, func() bool { return a.bytes < budget })
		}
		switch {
		case conn.Damaged(err):
			// The other tables can still be replicated, though SQLite refuses to write in this transaction.
			a.damaged = append(a.damaged, table.ID)
			return fmt.Errorf("%w: %w", err, engine.ErrRetry)
		case err != nil:
			return err
		case key != "":
			return s.pauseAt(table.ID, key)
		}
		s.setChecked(table.ID, s.state.Started)
	}
	s.endPass()
	return nil
}

// compareTable is compareFrom for a table that may be nil, or without a digest that fits. If the difference
// cannot be spelt out, it notes the table as unsure and makes the digest anew.
func (a *audit) compareTable(id change.TableID, table *catalog.Table, key string, more func() bool) (next string, err error) {
	if table == nil {
		return "", a.db.digests.drop(id)
	}
	d, t, err := a.open(id, table)
	if err != nil {
		return "", err
	}
	if fits := t != nil && t.shape.Equal(d.shape); !fits && a.each == nil {
		return "", errDiffers
	} else if !fits {
		return "", d.buildDigest()
	}
	c, before := &pageComparer{table: d, digest: t, each: a.each}, a.bytes
	next, err = c.compareFrom(key, func() bool { a.bytes = before + c.bytes; return more() })
	if a.bytes = before + c.bytes; !errors.Is(err, errInexact) {
		return next, err
	} else if a.each == nil {
		return "", errDiffers
	}
	if sure, err := c.onlyRenumbered(); err != nil {
		return "", err
	} else if !sure {
		a.unsure = append(a.unsure, id)
	}
	return "", d.buildDigest()
}

// onlyRenumbered reports whether a table that differs from its digest does so only in its hidden rowids.
func (c *pageComparer) onlyRenumbered() (bool, error) {
	if !c.digest.shape.Counted {
		return false, nil
	}
	same, err := c.sameRowsInAll()
	if errors.Is(err, errInexact) {
		return false, nil
	}
	return same, err
}

func (c *capture) Compare(id change.TableID, now *catalog.Table, each func(*change.Change) error) (exact bool, err error) {
	each = c.db.speller.loading(now, each)
	d, t, err := c.db.auditor.open(id, now)
	if t == nil {
		return false, err
	}
	if t.shape.Counted {
		// Its rows may have other rowids, so that one which looks new is not.
		comparer, err := newPageComparer(d, t, nil)
		if err != nil {
			return false, c.Forget(id)
		}
		if renumbered, err := comparer.onlyRenumbered(); err != nil {
			return false, err
		} else if renumbered {
			return true, c.Forget(id)
		}
	}
	comparer, err := newPageComparer(d, t, each)
	if err == nil {
		_, err = comparer.compareFrom(digest.Unkeyed, always)
	}
	if errors.Is(err, errInexact) {
		return false, c.Forget(id)
	} else if err != nil {
		return false, err
	}
	c.db.auditor.schedule.setChecked(id, time.Now())
	return true, nil
}

// verify fails as a write would if any row of a table differs from its digest. It precedes work after which the digest is made anew.
func (a *auditor) verify(id change.TableID) error {
	table := a.db.capture.table(id)
	if _, doubted := a.doubted[id]; doubted || table == nil {
		return nil
	}
	ps, err := a.db.loadSchema()
	if err != nil {
		return err
	}
	if drift, err := capturesql.DriftOf(ps, table, a.db.capture.tables); err != nil || !drift.Same() {
		return err
	}
	d, t, err := a.open(id, table)
	if t == nil || !t.shape.Equal(d.shape) {
		return err
	}
	c := pageComparer{table: d, digest: t}
	for key := digest.Unkeyed; key != ""; {
		p, err := t.pageFor([]byte(key))
		if err != nil {
			return err
		}
		if agrees, err := c.agrees(p); err != nil {
			return err
		} else if !agrees {
			return a.missedWrite(p)
		}
		key = p.End
		if err := a.db.digests.trim(); err != nil {
			return err
		}
	}
	return nil
}

// missedWrite returns the error that has the transaction run again, so that an audit logs what a page lacks before it is overwritten.
func (a *auditor) missedWrite(p *page) error {
	waiting, err := a.db.capture.Waiting()
	if _, again := a.doubted[p.table.id]; again || waiting > 0 || err != nil {
		// The cause is a write within this transaction, as by a procedure.
		p.suspect()
		return err
	}
	if a.doubted == nil {
		a.doubted = map[change.TableID]bool{}
	}
	a.doubted[p.table.id] = false
	if len(a.doubted) >= maxDoubted {
		for _, t := range a.db.capture.tables {
			a.doubted[t.ID] = false
		}
	}
	return a.db.errorf("a write that no trigger saw is to be logged first: %w", engine.ErrRetry)
}

// endTransaction keeps what was audited if the transaction has committed.
func (a *auditor) endTransaction(committed bool) {
	for id, audited := range a.doubted {
		if audited && committed {
			delete(a.doubted, id)
		} else {
			a.doubted[id] = false
		}
	}
	a.schedule.endTransaction(committed)
}
