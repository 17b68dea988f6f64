package schema

import (
	"context"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/site"
)

// A rebuild that is not one transaction lets the agent in between its steps. While the rows are only in the copy, the agent does
// nothing. Before that, a change that it applied to the table would be missing from the copy. But a copy may also be a backup that
// is there to stay, so for that step it waits only until its next poll.

func unfinishedRebuild(table, state, workingCopy string) *Obstacle {
	edit := "give dbremote sql the statement: DECLARE REBUILD FINISHED"
	return &Obstacle{
		Cause:  fmt.Sprintf("the table %s %s and %s looks like a copy of it, as in the middle of a rebuild", table, state, workingCopy),
		Remedy: "let the rebuild finish; or, if the schema is to stay as it is, " + edit, Edit: edit,
	}
}

// AcceptUnfinished takes the schema as it is, though it looks like the middle of a rebuild. FindObstacle must come next.
func (d *Drift) AcceptUnfinished() { d.unfinished = nil }

// noteCopies lists in the next catalog the new tables that look like the start of a rebuild.
func (d *Drift) noteCopies(former *catalog.Catalog) {
	next, captured := d.Next, catalog.CapturedTables(former)
	next.Copies = slices.DeleteFunc(next.Copies, func(name string) bool { return next.Table(name) == nil || next.Table(name).Unfit != "" })
	for _, t := range next.Tables {
		known := former.TableByID(t.ID)
		copies := func(original *catalog.Table) bool {
			intact := next.TableByID(original.ID).Unfit == "" && !d.madeAnew(original)
			return intact && provenance.WorkingCopy(t, original)
		}
		if t.Unfit == "" && (known == nil || known.Unfit == catalog.Gone) && slices.ContainsFunc(captured, copies) {
			next.Copies, next.CopiesAwaited = append(next.Copies, t.Name), false
		}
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
		for _, name := range tx.Catalog().Copies {
			if t := tx.Catalog().Table(name); t == nil || t.Unfit != "" {
				continue
			} else if rows, _, err := tx.DB.Schema().Sample(t, nil, 1); err != nil {
				return false, err
			} else if len(rows) > 0 {
				return false, ErrCopying
			}
		}
		return true, nil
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

// ForgetCopies ends that wait, at a poll.
func ForgetCopies(tx *site.ControlTx) error {
	return tx.EditCatalog(func(c *catalog.Catalog) {
		if c.CopiesAwaited {
			c.Copies, c.CopiesAwaited = nil, false
		}
	})
}
