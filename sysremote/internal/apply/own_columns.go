package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A remote may add columns to an inherited table. No other site has their values, so nothing can bring them back.

// KeepOwnValues holds, as an exception, what a row that is about to go has in this site's own columns. The session needs no Log.
func (s *Session) KeepOwnValues(t *catalog.Table, op change.Op, row change.Row, reason string) error {
	own, shared := make(change.Row, len(row)), slices.Clone(row)
	for i, c := range t.Columns {
		if s.Plan.Catalog().Inherits(c.ID) {
			continue
		}
		if shared[i] = (change.Value{}); !c.IsBlank(row[i]) && !c.Computed {
			own[i] = row[i]
		}
	}
	if !hasValues(own) {
		return nil
	}
	return s.keep(store.Exception{
		Time: s.Now, Kind: store.Held, Site: s.siteName(), Table: t.Name, TableID: t.ID, Op: op,
		Reason: reason + "; these are its values in this site's own columns", Old: store.CellsOf(t, shared), New: store.CellsOf(t, own),
	})
}

// evictForNow removes a row that the consolidated site may send again, which it would do without this site's own columns.
func (s *Session) evictForNow(t *route.Table, stored change.Row, reason string) error {
	if err := s.KeepOwnValues(t.Table, change.Update, stored, reason); err != nil {
		return err
	}
	return s.evict(t, stored)
}
