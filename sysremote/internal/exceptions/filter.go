package exceptions

import (
	"fmt"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Filter picks the exceptions that meet all that it has set. The zero value picks all of this site's.
type Filter struct {
	// At names the remote whose exceptions are meant. A site further down may need its path, as in "region/kiosk".
	At string `json:"at,omitempty"`
	// IDs must all be there.
	IDs []int64 `json:"ids,omitempty"`
	// From is the site where the values were written.
	From  string `json:"from,omitempty"`
	Table string `json:"table,omitempty"`
	// Before leaves out those that were found later.
	Before time.Time `json:"before,omitzero"`
}

func (f Filter) picks(id int64, from, table string, found time.Time) bool {
	return (len(f.IDs) == 0 || slices.Contains(f.IDs, id)) && f.fits(from, table, found)
}

func (f Filter) fits(from, table string, found time.Time) bool {
	return (f.From == "" || catalog.SameName(f.From, from)) && (f.Table == "" || catalog.SameName(f.Table, table)) &&
		(f.Before.IsZero() || found.Before(f.Before))
}

// picksStored knows a table by its present name too.
func (f Filter) picksStored(c *catalog.Catalog, h store.ExceptionHead) bool {
	if t := c.Table(f.Table); t != nil && t.ID == h.TableID {
		h.Table = t.Name
	}
	return f.fits(h.Site, h.Table, h.Time)
}

// choose returns the ids of the exceptions that a filter picks, none of them above newest.
// For a retry, those that must be settled by hand are picked only by their ids.
func choose(tx *site.ControlTx, f Filter, newest int64, forRetry bool) (ids []int64, err error) {
	if len(f.IDs) == 0 {
		err := tx.Store.Exceptions.EachHead(func(h store.ExceptionHead) {
			if h.ID <= newest && (!forRetry || !h.ByHand) && f.picksStored(tx.Catalog(), h) {
				ids = append(ids, h.ID)
			}
		})
		return ids, err
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(f.IDs))) {
		switch e, err := tx.Store.Exceptions.From(id); {
		case err != nil:
			return nil, err
		case e == nil || e.ID != id:
			return nil, fmt.Errorf("there is no exception %d: to list them, run: dbremote exceptions", id)
		case f.picksStored(tx.Catalog(), e.Head()):
			ids = append(ids, id)
		}
	}
	return ids, nil
}
