package schema

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/site"
)

// compareEarly finds the missed writes to a remote's rebuilt tables before the catalog follows the schema, and lays them out
// as the catalog has them. So they go up with the captured changes, and a child does not arrive ahead of a parent whose id is taken.
func (d *Drift) compareEarly(tx *site.Tx, found *findings) error {
	auditor := auditorOf(tx.DB)
	ordinary := d.Obstacle == nil && !d.migrated && !d.withholds() && tx.Catalog().Migration == nil
	if auditor == nil || !ordinary {
		return nil
	}
	d.compared = map[change.TableID]bool{}
	for _, changed := range d.Tables {
		was, now := changed.Table, d.Next.TableByID(changed.Table.ID)
		if !was.Inherited || changed.Doubt == "" || len(was.Beyond(now)) > 0 || !SameIdentity(was, now) {
			continue
		}
		if tx.Plan.Table(was.ID).InFollows() {
			continue // Sync works out anew which row follows which.
		}
		if tracked, err := auditor.Tracks(was.ID); err != nil {
			return err
		} else if !tracked {
			continue
		}
		missed := newFindings(tx)
		sure, err := missed.compareInherited(auditor, now)
		for i := 0; err == nil && i < len(findingOrder); i++ {
			err = missed.lists[findingOrder[i]].Drain(func(packed change.Row) error {
				c := change.Unpack(packed)
				c.Old, c.New = was.Lay(now, c.Old), was.Lay(now, c.New)
				return found.add(c)
			})
		}
		if d.compared[was.ID] = sure; err != nil {
			return err
		}
	}
	return nil
}
