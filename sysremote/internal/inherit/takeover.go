package inherit

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/diff"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// A takeover is a table, or some columns, that a remote had of its own before they came into its share.
type takeover struct {
	catalog.Pair
	// whole is set for a table. columns have the ids that they had.
	whole   bool
	columns []catalog.Column
	// baselines are the copies that were taken when a migration made them.
	baselines []catalog.Baseline
	// missed is set if changes to them were passed over, while this site's schema was ahead.
	missed bool
	// uploadOnly is set if the consolidated site may have had the rows from an earlier site in this database.
	uploadOnly bool
}

// takeBaselines moves the takeover's baselines out of the catalog. One that also covers other columns stays there too.
func (t *takeover) takeBaselines(c *catalog.Catalog) {
	joins := func(column catalog.Column) bool {
		return slices.ContainsFunc(t.columns, func(other catalog.Column) bool { return other.ID == column.ID })
	}
	var kept []catalog.Baseline
	for _, b := range c.Baselines {
		if b.Table.ID == t.Here.ID {
			taken := catalog.Baseline{Copy: b.Copy, Table: t.Renumbered(b.Table)}
			taken.Added = slices.DeleteFunc(slices.Clone(b.Added), func(c catalog.Column) bool { return !joins(c) })
			if len(taken.Added) > 0 {
				t.baselines = append(t.baselines, taken)
			}
			b.Table = taken.Table
			b.Added = slices.DeleteFunc(slices.Clone(b.Added), func(c catalog.Column) bool { return joins(c) || t.Here.Position(c.ID) < 0 })
		}
		if len(b.Added) > 0 {
			kept = append(kept, b)
		}
	}
	c.Baselines = kept
}

// sendUp sends what this site has in the table or columns: all of it, except what a migration wrote there.
func (t *takeover) sendUp(tx *site.Tx, unsent apply.ShareChange) error {
	table := tx.Plan.Describe(t.Defined.ID)
	renumbered := func(columns []catalog.Column) *catalog.Table { return t.Renumbered(&catalog.Table{Columns: columns}) }
	switch {
	case t.whole && t.baselines == nil && t.uploadOnly:
		return unsent.OfferTable(table.ID)
	case t.whole && t.baselines == nil:
		return unsent.OfferRows(table.ID)
	case t.whole:
		return sendSince(tx, unsent, t.baselines[0], table, nil)
	}
	rest := renumbered(t.columns)
	for _, b := range t.baselines {
		added := renumbered(b.Added)
		if err := sendSince(tx, unsent, b, table, added.Columns); err != nil {
			return err
		}
		rest.Columns = rest.Beyond(added)
	}
	if len(rest.Columns) == 0 {
		return nil
	}
	return unsent.OfferColumns(table.ID, rest.Columns)
}

// sendSince sends what has changed since a baseline, in some columns or, if those are nil, in whole rows.
func sendSince(tx *site.Tx, unsent apply.ShareChange, b catalog.Baseline, t *catalog.Table, columns []catalog.Column) error {
	differences := diff.New(tx.Store)
	if err := schema.DiffWithCopy(tx, differences, b.Copy, b.Table, t); err != nil {
		return err
	}
	if err := differences.Drain(func(c *change.Change) error { return unsent.OfferSince(c, columns) }); err != nil {
		return err
	}
	return unsent.AskMigrated(t.ID)
}
