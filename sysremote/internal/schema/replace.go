package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
)

// Looking for the rows that REPLACE removes takes a trigger that costs a fifth of every insert, and that breaks when its
// table is renamed under legacy_alter_table. Where the rowid is all that can clash, the digest notices a REPLACE too. It
// cannot tell the old values, so the table gets the trigger if those decide anything, and as soon as it has seen one REPLACE.

// auditFindsReplace reports whether a table can do without that trigger.
func auditFindsReplace(c *catalog.Catalog, t *catalog.Table) bool {
	routesByValues := func(p *catalog.Publication) bool {
		return slices.ContainsFunc(p.Articles, func(a catalog.Article) bool { return a.Table == t.ID && a.Filtered() || a.Leader() == t.ID })
	}
	return t.AutoKey && len(t.Uniques) == 1 && !t.Replaces && !slices.ContainsFunc(c.Publications, routesByValues) &&
		!slices.ContainsFunc(c.Rules, func(r catalog.Rule) bool { return r.Table == t.ID }) &&
		!slices.ContainsFunc(c.Targets, func(to *catalog.Target) bool { return to.Table == t.ID })
}

// watchReplaced gives that trigger to the tables in which the digest has met a REPLACE. Nothing captured may be waiting.
func watchReplaced(tx *site.Tx) error {
	auditor := auditorOf(tx.DB)
	if auditor == nil {
		return nil
	}
	replaced := auditor.Replaced()
	if len(replaced) == 0 {
		return nil
	}
	next := tx.Catalog().Clone()
	for _, t := range next.Tables {
		t.Replaces = t.Replaces || slices.Contains(replaced, t.ID)
	}
	if err := installCapture(tx, next); err != nil {
		return err
	}
	return tx.SetCatalog(next)
}
