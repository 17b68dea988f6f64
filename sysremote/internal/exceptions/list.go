// Package exceptions lists, retries and discards the changes that were held and the values that lost a conflict.
package exceptions

import (
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
)

// An Exception is a change that was held, or a value that lost a conflict.
type Exception struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	// Site is where the lost values were written.
	Site  string `json:"site"`
	Table string `json:"table"`
	// Kind is "held" or "conflict".
	Kind string `json:"kind"`
	// Operation is what a retry does: "insert", "update" or "delete"; or "sql" for statements that failed under PASSTHROUGH.
	Operation string `json:"operation"`
	Reason    string `json:"reason"`
	// Row identifies the row, Lost is what is not in the table, and Kept what was there instead.
	Row  Values `json:"row"`
	Lost Values `json:"lost"`
	Kept Values `json:"kept"`
	// Partial is set in one that a remote has reported, if values were cut short or left out.
	Partial bool `json:"partial,omitempty"`
}

var operations = map[change.Op]string{
	change.Insert: "insert", change.Update: "update", change.Delete: "delete", change.Restate: "insert", change.Pass: "sql",
}

// pageSize is how many exceptions are read in one transaction.
const pageSize = 64

// Each visits the exceptions that a filter picks, oldest first. No transaction is open meanwhile, so a slow visit holds no lock.
func Each(s *site.Site, f Filter, visit func(Exception) error) error {
	for next := int64(0); next >= 0; {
		var page []Exception
		err := s.Read(func(tx *site.ControlTx) (err error) {
			page, next, err = readPage(tx, f, next)
			return err
		})
		if err != nil {
			return err
		}
		for _, e := range page {
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// readPage also returns the id at which the next page starts, or -1.
func readPage(tx *site.ControlTx, f Filter, from int64) (page []Exception, next int64, err error) {
	if f.At != "" {
		listing, err := Reported(tx, f)
		if err != nil {
			return nil, -1, err
		}
		return listing.Exceptions, -1, nil
	}
	for range pageSize {
		e, err := tx.Store.Exceptions.From(from)
		if e == nil {
			return page, -1, err
		}
		if from = e.ID + 1; (len(f.IDs) == 0 || slices.Contains(f.IDs, e.ID)) && f.picksStored(tx.Catalog(), e.Head()) {
			page = append(page, describe(tx.Plan, e))
		}
	}
	return page, from, nil
}

func describe(plan *route.Plan, e *store.Exception) Exception {
	row, kept := e.Old, e.Kept
	if len(row) == 0 {
		row = e.New
	}
	t := plan.Describe(e.TableID)
	if target.Stamped(e) {
		t, kept = plan.DescribeSource(e.TableID), nil
	}
	// A delete shows all its values unless the stored row beside it has them, as its key may be another row's by now.
	if t != nil && (e.Op != change.Delete || hasAll(kept, row)) {
		present := slices.DeleteFunc(slices.Clone(row), func(c store.Cell) bool { return t.Position(c.Column) < 0 })
		values, _ := present.Row(t)
		hasKey := len(t.Key) > 0 && !slices.ContainsFunc(t.Key, func(i int) bool { return !values[i].Present() })
		if hasKey || len(present) == len(row) {
			row = store.CellsOf(t, t.Identity(values))
		}
	}
	if e.Kind == store.Conflict && e.Op == change.Update {
		kept = slices.DeleteFunc(kept, func(k store.Cell) bool {
			return !slices.ContainsFunc(e.New, func(lost store.Cell) bool { return lost.Column == k.Column })
		})
	}
	return Exception{
		ID: e.ID, Time: e.Time, Site: e.Site, Table: e.Table, Kind: e.Kind, Operation: operations[e.Op], Reason: e.Reason,
		Row: ValuesOf(row), Lost: ValuesOf(e.New), Kept: ValuesOf(kept),
	}
}

func hasAll(cells, wanted store.Cells) bool {
	return !slices.ContainsFunc(wanted, func(c store.Cell) bool { return !slices.Contains(cells, c) })
}
