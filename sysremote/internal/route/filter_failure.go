package route

import (
	"fmt"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// A row on which a WHERE or a SUBSCRIBE BY raises an error is in no share. To stop instead would block the log for good, since
// the row is already captured. So the log goes on, and a held exception says that rows are missing.

// A filterFailure is the first such row of an article since the log was last stored.
type filterFailure struct {
	article *article
	key     store.Cells
	reason  string
}

// tolerate notes a clause's failure on one row, and returns any other error.
func (a *article) tolerate(err error, clause string, row change.Row) error {
	refusal := engine.AsConstraintError(err)
	if refusal == nil {
		return err
	}
	p := a.table.plan
	if p.gathering || slices.ContainsFunc(p.failures, func(f filterFailure) bool { return f.article == a }) {
		return nil
	}
	identity := a.table.Identity(row)
	reason := clause + " fails on this row, and perhaps on others. Such rows are not published: mend them or the publication, and discard this"
	p.failures = append(p.failures, filterFailure{article: a, key: store.CellsOf(a.table.Table, identity), reason: reason})
	if !a.warned {
		a.warned = true
		key := slices.DeleteFunc(slices.Clone(identity), func(v change.Value) bool { return !v.Present() })
		const format = "%s fails on the row %.200s of %s (%s). Such rows are not published: mend them, or the publication."
		p.logger.Warn(fmt.Sprintf(format, clause, fmt.Sprint(key), a.table.Name, refusal.Reason))
	}
	return nil
}

// withoutHolding evaluates clauses on a row that needs no mending: it is no longer so, or a remote only asks to write it.
func withoutHolding[T partition | follower | bool](p *Plan, row change.Row, evaluate func(change.Row) (T, error)) (T, error) {
	noted := len(p.failures)
	result, err := evaluate(row)
	p.failures = p.failures[:noted]
	return result, err
}

// HoldFailures keeps one exception for each clause that has failed.
func (p *Plan) HoldFailures(exceptions store.Exceptions, now time.Time) error {
	for _, f := range p.failures {
		t := f.article.table
		held, err := exceptions.Has(t.ID, f.reason)
		if err == nil && !held {
			err = exceptions.Add(store.Exception{
				Time: now, Kind: store.Held, Site: p.catalog.Site, Table: t.Name, TableID: t.ID,
				Op: change.Update, Old: f.key, Reason: f.reason, ByHand: true,
			})
		}
		if err != nil {
			return err
		}
	}
	p.failures = nil
	return nil
}
