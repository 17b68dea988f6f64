package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
)

// keepBaselines copies the tables that a remote's own migration has added, or added columns to. When they
// come into its share, the copies tell what the application has written since, which alone is sent up.
func (s *syncer) keepBaselines() error {
	next := s.next
	next.Baselines = slices.DeleteFunc(next.Baselines, func(b catalog.Baseline) bool {
		t := next.TableByID(b.Table.ID)
		return t == nil || t.Unfit == catalog.Gone
	})
	if !s.unsent || next.Parent() == nil {
		return nil
	}
	for _, t := range next.Tables {
		added := t.Columns
		if was := s.former.Describe(t.ID); was != nil && was.Unfit != catalog.Gone {
			hasBaseline := slices.ContainsFunc(next.Baselines, func(b catalog.Baseline) bool { return b.Table.ID == t.ID })
			if added = t.Beyond(was); !t.Inherited && !hasBaseline {
				continue
			}
		}
		if len(added) == 0 || t.Unfit != "" {
			continue
		}
		// The copies that a migration compares with go by the ids of their tables, so a baseline's id is negative.
		b := catalog.Baseline{Copy: -1, Table: new(*t), Added: added}
		for _, other := range slices.Concat(s.former.Catalog().Baselines, next.Baselines) {
			b.Copy = min(b.Copy, other.Copy-1)
		}
		if err := s.tx.Store.TableCopies.Add(b.Copy, s.tx.DB.Rows(t).Scan); err != nil {
			return err
		}
		next.Baselines = append(next.Baselines, b)
	}
	return nil
}

// DropBaselines removes the copies that a former catalog kept and the present one does not.
func DropBaselines(tx *site.Tx, former *catalog.Catalog) error {
	for _, b := range former.Baselines {
		if slices.ContainsFunc(tx.Catalog().Baselines, func(kept catalog.Baseline) bool { return kept.Copy == b.Copy }) {
			continue
		}
		if err := tx.Store.TableCopies.Drop(b.Copy); err != nil {
			return err
		}
	}
	return nil
}
