package route

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A restored site learns what was written since its backup from its log for each remote. That log says nothing of a row
// in another share, which the remote may bring back as it had moved there. So such rows are recorded as they are written.

// filteredTables returns those of which some remote has only a part of the rows.
func (p *Plan) filteredTables() map[change.TableID]*Table {
	tables := map[change.TableID]*Table{}
	for _, share := range p.shares {
		for id, v := range share.views {
			if !share.upward && !v.Unfiltered() {
				tables[id] = v.Table
			}
		}
	}
	return tables
}

// WatchLogged records the rows that were logged before the site knew of its restore.
func (p *Plan) WatchLogged() error {
	tables := p.filteredTables()
	if len(tables) == 0 {
		return nil
	}
	var block message.Block
	return p.store.Log.EachSegment(func(encoded string) error {
		err := block.Decode([]byte(encoded), p.Describe, true)
		for _, tx := range block.Transactions {
			for i := 0; err == nil && i < len(tx.Changes); i++ {
				c, row := &tx.Changes[i], tx.Changes[i].New
				if c.Op == change.Update {
					row = c.Old
				}
				if t := tables[c.Table]; t != nil && (c.Op == change.Insert || c.Op == change.Update) && t.Keyed(row) {
					err = p.store.WrittenRows.Add(t.RowName(row), false)
				}
			}
		}
		return err
	})
}

// InAnyShare reports whether some remote has a whole row.
func (p *Plan) InAnyShare(t *Table, row change.Row) (bool, error) {
	for _, a := range t.articles {
		at, err := a.partitionOf(row)
		if err != nil {
			return false, err
		}
		if views, err := a.viewsOf(at); err != nil || len(views) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// noteRemoved is for a remote that a restore has made this site forget. If no row has gone here since that last heard
// from it, the rows that only the remote has are sure to be new.
func (l *LogWriter) noteRemoved() error {
	if !l.removed || l.plan.catalog.Parent() != nil {
		return nil
	}
	l.removed = false
	return l.plan.store.Notes.Set(store.Note{Kind: store.Removed, Number: l.end.Time})
}
