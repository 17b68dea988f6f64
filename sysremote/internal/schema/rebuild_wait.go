package schema

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/site"
)

// A rebuild that is not one transaction lets the agent in between its steps. While the rows are only in the copy, the agent does
// nothing. Before that, a change that it applied to the table would be missing from the copy. But a copy may also be a backup that
// is there to stay, so for that step it waits only until its next poll. What it applies later is kept, and held if
// the rebuild undoes it (rebuild_undone.go). After a day it keeps no more, and stops if the copy still takes the table's place.
// That does not hold for a table that no peer has written since, such as one that is swapped for a staging table every week.

func unfinishedRebuild(table, state, workingCopy string) *Obstacle {
	edit := remedy.SQL("DECLARE REBUILD FINISHED")
	return &Obstacle{
		Cause:  fmt.Sprintf("the table %s %s and %s looks like a copy of it, as in the middle of a rebuild", table, state, workingCopy),
		Remedy: "let the rebuild finish; or, if the schema is to stay as it is, " + edit, Edit: edit,
	}
}

// AcceptUnfinished takes the schema as it is, though it looks like the middle of a rebuild. FindObstacle must come next.
func (d *Drift) AcceptUnfinished() { d.unfinished = nil }

// copyLifetime is for how long a new table may turn out to be the start of a rebuild.
const copyLifetime = 24 * time.Hour

// noteCopies lists in the next catalog the new tables that may be the start of a rebuild.
func (d *Drift) noteCopies(tx *site.ControlTx) error {
	former, next, r := tx.Catalog(), d.Next, &rebuildTracer{tx: tx, auditor: auditorOf(tx.DB)}
	fit := func(id change.TableID) bool { return next.TableByID(id) != nil && next.TableByID(id).Unfit == "" }
	intact := func(id change.TableID) bool { return fit(id) && !d.madeAnew(next.TableByID(id)) }
	for _, c := range former.Copies {
		if c.Old() && !fit(c.Table) && d.unfinished == nil {
			d.unfinished = d.findReplacedBy(c, r)
		}
	}
	for i, c := range next.Copies {
		if expired(tx, c) && !intact(c.Of) {
			next.Copies[i] = c.AsOld()
		}
	}
	next.Copies = slices.DeleteFunc(next.Copies, func(c catalog.Copy) bool { return !fit(c.Table) || !c.Old() && !intact(c.Of) })
	for _, t := range next.Tables {
		if known := former.TableByID(t.ID); t.Unfit != "" || known != nil && known.Unfit != catalog.Gone {
			continue
		}
		for _, original := range catalog.CapturedTables(former) {
			named := provenance.WorkingCopy(t, original)
			if !intact(original.ID) || !named && !provenance.Alike(t, original) {
				continue
			}
			likely := named || r.holdsRows(original, t)
			next.Copies = append(next.Copies, catalog.Copy{Table: t.ID, Of: original.ID, Found: tx.Now().Unix(), Likely: likely})
			next.CopiesAwaited = next.CopiesAwaited && !likely
		}
	}
	return r.err
}

// findReplacedBy returns an obstacle if an old copy, which is gone, has taken the place of a table that peers may have written since.
func (d *Drift) findReplacedBy(copied catalog.Copy, r *rebuildTracer) *Obstacle {
	former := r.tx.Catalog()
	old := former.TableByID(copied.Table)
	for _, changed := range d.Tables {
		if old == nil || changed.Now == nil || !changed.ByName || !provenance.Alike(old, changed.Table) {
			continue
		}
		if former.KeepsChangesSince(changed.Table.ID, copied.Found) {
			continue // Those that are undone will be held.
		}
		// Only a captured table has a digest, by which its rows can be recognized.
		if r.tx.Plan.Table(changed.Table.ID).PeersMayWrite() && (!old.Captured || r.holdsRows(old, changed.Now)) {
			return replacedByOldCopy(changed.Now.Name, old.Name)
		}
	}
	return nil
}

func replacedByOldCopy(table, old string) *Obstacle {
	edit := remedy.SQL("DECLARE REBUILD FINISHED")
	return &Obstacle{
		Cause: fmt.Sprintf("the table %s seems to have been replaced by %s, which is more than a day old and may lack other sites' changes",
			table, old),
		Remedy: "put back any such changes from a peer's database; then, to give every site the rows that are here, " + edit, Edit: edit,
	}
}

func (d *Drift) madeAnew(t *catalog.Table) bool {
	for _, changed := range d.Tables {
		if changed.Table.ID == t.ID && changed.ByName {
			return true
		}
	}
	return false
}

// ErrCopying is the obstacle that [NewApplyingWriter] meets when a table has just been copied. It stops no peer.
var ErrCopying = &Obstacle{Cause: "a table has just been copied, as at the start of a rebuild", Remedy: "wait for the next run"}

// NewApplyingWriter is [NewWriter] for applying peers' changes. [AwaitCopies] must follow [ErrCopying].
func NewApplyingWriter(ctx context.Context, s *site.Site, limit int) *site.Writer {
	return site.NewWriter(ctx, s, limit, func(tx *site.Tx) (done bool, err error) {
		if done, err = (catchUp{}).run(tx); !done || err != nil {
			return done, err
		}
		r := &rebuildTracer{tx: tx.ControlTx}
		mayBeFilled := func(c catalog.Copy) bool {
			t, original := tx.Catalog().TableByID(c.Table), tx.Catalog().TableByID(c.Of)
			return c.Likely && t != nil && t.Unfit == "" && original.Unfit == "" && (!r.empty(t) || r.empty(original))
		}
		if slices.ContainsFunc(tx.Catalog().Copies, mayBeFilled) {
			return false, cmp.Or(r.err, error(ErrCopying))
		}
		return r.err == nil, r.err
	})
}

// AwaitCopies records that changes have waited for a rebuild.
func AwaitCopies(ctx context.Context, s *site.Site) error {
	return NewWriter(ctx, s, 0).InTx(func(tx *site.Tx) error {
		if tx.Catalog().CopiesAwaited {
			return nil
		}
		tx.Logger.Infof("Changes wait for the next run, since %s.", ErrCopying.Cause)
		return tx.EditCatalog(func(c *catalog.Catalog) { c.CopiesAwaited = true })
	})
}

// CopiesOutlived reports whether [ForgetCopies] has anything to do.
func CopiesOutlived(tx *site.ControlTx) (bool, error) {
	outlived, err := outlivedCopies(tx)
	overdue := func(c catalog.Copy) bool { return c.Likely && expired(tx, c) }
	return tx.Catalog().CopiesAwaited || len(outlived) > 0 || slices.ContainsFunc(tx.Catalog().Copies, overdue), err
}

func expired(tx *site.ControlTx, c catalog.Copy) bool {
	return !c.Old() && tx.Now().Sub(time.Unix(c.Found, 0)) > copyLifetime
}

// outlivedCopies returns the expired copies, except the first of each table that no peer has written since.
// That one stays, so that a peer's first change to the table is noticed.
func outlivedCopies(tx *site.ControlTx) (map[catalog.Copy]bool, error) {
	outlived, seen := map[catalog.Copy]bool{}, map[change.TableID]bool{}
	for _, c := range tx.Catalog().Copies {
		if !expired(tx, c) {
			continue
		}
		written, err := tx.Store.Uncopied.Any(c.Of)
		if err != nil {
			return nil, err
		}
		if written || seen[c.Of] {
			outlived[c] = true
		}
		seen[c.Of] = true
	}
	return outlived, nil
}

// ForgetCopies ends that wait, at a poll, and stops keeping changes for the copies that have proved to be there to stay.
func ForgetCopies(tx *site.ControlTx) error {
	former := tx.Catalog().Clone()
	outlived, err := outlivedCopies(tx)
	if err != nil {
		return err
	}
	err = tx.EditCatalog(func(c *catalog.Catalog) {
		for i, copied := range c.Copies {
			c.Copies[i].Likely = copied.Likely && !c.CopiesAwaited && !expired(tx, copied)
			if outlived[copied] {
				c.Copies[i] = copied.AsOld()
			}
		}
		// A table's entries stand together, one for each that it is like. Once they are old, one is enough.
		c.Copies, c.CopiesAwaited = slices.Compact(c.Copies), false
	})
	if err == nil {
		err = tx.LoadCatalog()
	}
	if err != nil {
		return err
	}
	return dropUncopied(tx, former)
}
