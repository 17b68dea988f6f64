package postgres

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// describeWithLineages returns the application's tables, and their oids.
func (db *database) describeWithLineages() ([]*catalog.Table, []uint32, error) {
	schema := ddl.New(db.main.conn)
	tables, oids, err := schema.Identify()
	if err != nil {
		return nil, nil, err
	}
	lineages, err := schema.Lineages()
	if err != nil {
		return nil, nil, err
	}
	for i, t := range tables {
		lineage := lineages[oids[i]]
		lineage.MustBeExcluded = t.MustBeExcluded
		t.Lineage = lineage
	}
	if err := db.markRefused(tables, oids); err != nil {
		return nil, nil, err
	}
	if err := db.main.markMoney(tables); err != nil {
		return nil, nil, err
	}
	return tables, oids, db.markLargeObjects(tables)
}

// Mark has nothing to do, since every table has an oid.
func (schema) Mark(_, _ []*catalog.Table) error { return nil }

func (s schema) Sample(table *catalog.Table, keys []string, limit int) ([][]string, bool, error) {
	rows, readable, err := s.Schema.Sample(table, keys, limit)
	return rows, readable, s.db.server.explain(err)
}
