package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/diff"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// holdUndone holds the changes that were made to a table after it was copied, and that are missing now that the copy has
// taken its place. They are not made again, since the same migration may have changed or removed their rows on purpose.
func (s *syncer) holdUndone() error {
	former := s.former.Catalog()
	for _, copied := range former.Copies {
		if copied.Old() {
			continue
		}
		now := s.next.TableByID(copied.Of)
		if now.Unfit == catalog.Gone {
			now = s.next.TableByID(copied.Table)
		} else if !s.drift.madeAnew(now) {
			continue
		}
		if now == nil || now.Unfit != "" {
			continue
		}
		if err := holdMissing(s.tx, copied.Of, now); err != nil {
			return err
		}
	}
	return dropUncopied(s.tx.ControlTx, former)
}

// holdMissing holds those of a table's uncopied changes that its successor does not show, and forgets them all.
func holdMissing(tx *site.Tx, id change.TableID, now *catalog.Table) error {
	net, held := diff.New(tx.Store), 0
	lay := func(cells store.Cells) (row change.Row) {
		if cells != nil {
			row = make(change.Row, len(now.Columns))
		}
		for _, cell := range cells {
			at := now.Position(cell.Column)
			if now.ID != id {
				at = now.Column(cell.Name)
			}
			if at >= 0 {
				row[at] = cell.Value
			}
		}
		return row
	}
	// Under a new key, the rows can be told only by their values.
	identified := *now
	err := tx.Store.Uncopied.Each(id, func(old, updated store.Cells) error {
		if row := lay(slices.Concat(old, updated)); slices.ContainsFunc(now.Key, func(i int) bool { return !row[i].Present() }) {
			identified.Key = nil
		}
		return net.Add(&identified, lay(old), lay(updated), 0)
	})
	if err != nil {
		return err
	}
	rows := tx.DB.Rows(&identified)
	err = net.Drain(func(c *change.Change) error {
		if missing, err := cutToMissing(rows, &identified, c); !missing {
			return err
		}
		held++
		return tx.Store.Exceptions.Add(store.Exception{
			Time: tx.Now(), Kind: store.Held, Site: tx.Catalog().Site, Table: now.Name, TableID: now.ID, Op: c.Op,
			Old: store.CellsOf(now, c.Old), New: store.CellsOf(now, c.New),
			Reason: "it was applied while the table was being rebuilt, and the copy that took the table's place lacks it; retry to make it again",
		})
	})
	if err != nil {
		return err
	}
	if held > 0 {
		tx.Logger.Warnf("The rebuild of %s has undone changes that were applied meanwhile. They are held. To see them, run: dbremote exceptions", now.Name)
	}
	return tx.Store.Uncopied.Drop(id)
}

// cutToMissing reports whether a table does not show a change. It leaves in an update only the values that are missing.
func cutToMissing(rows engine.Rows, t *catalog.Table, c *change.Change) (missing bool, err error) {
	row := c.Old
	if row == nil {
		row = c.New
	}
	stored, _, err := rows.Find(t.Identity(row))
	if err != nil || c.Op != change.Update || stored == nil {
		return err == nil && (stored == nil && c.Op == change.Insert || stored != nil && c.Op == change.Delete), err
	}
	for i, v := range c.New {
		if v == c.Old[i] || stored[i] != c.Old[i] && rows.Canonical(i, stored[i]) == rows.Canonical(i, v) {
			c.New[i] = change.Value{}
		}
	}
	c.Old = t.Identity(c.Old)
	return slices.ContainsFunc(c.New, change.Value.Present), nil
}

// dropUncopied forgets the changes to the tables that had a copy in a former catalog, and have none now.
func dropUncopied(tx *site.ControlTx, former *catalog.Catalog) error {
	for _, copied := range former.Copies {
		if tx.Catalog().HasCopy(copied.Of) {
			continue
		}
		if err := tx.Store.Uncopied.Drop(copied.Of); err != nil {
			return err
		}
	}
	return nil
}
