package postgres

import (
	"cmp"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// describe returns the application's tables, and their oids.
func (db *database) describe() (tables []*catalog.Table, oids []uint32, err error) {
	if err := (triggers{db}).restore(); err != nil {
		return nil, nil, err
	}
	schema := ddl.New(db.main.conn)
	if tables, oids, err = schema.Identify(); err != nil {
		return nil, nil, db.server.explain(err)
	}
	lineages, err := schema.Lineages()
	if err != nil {
		return nil, nil, db.server.explain(err)
	}
	for i, t := range tables {
		t.Lineage = lineages[oids[i]]
	}
	if err := db.markRefused(tables, oids); err != nil {
		return nil, nil, err
	}
	for _, mark := range []func([]*catalog.Table) error{db.inspect().markMoney, db.markLargeObjects, db.markUnowned} {
		if err := mark(tables); err != nil {
			return nil, nil, err
		}
	}
	for _, t := range tables {
		t.MustBeExcluded = t.Unfit != ""
	}
	return tables, oids, nil
}

// markUnowned makes unfit the tables that the user has too few rights to. A database that
// is being made a site is refused instead, with the statements for all of them at once.
func (db *database) markUnowned(tables []*catalog.Table) error {
	if db.tx.initializing {
		return nil
	}
	unpublishable, err := db.capture.unpublishable(tables)
	for _, t := range tables {
		if statements := unpublishable[t.Name]; statements != nil {
			t.Unfit = notOwned + "it, or may not use its schema; " + askSuperuser + strings.Join(statements, " ")
		}
	}
	return err
}

// refuse keeps a table from being replicated, if there is a reason. The first one stays.
func refuse(t *catalog.Table, reason string) { t.Unfit = cmp.Or(t.Unfit, reason) }
