package postgres

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// schema adds to the package ddl what belongs to a connection: its errors, its caches and its sequences.
type schema struct {
	*ddl.Schema
	db *database
}

func (db *database) Schema() engine.Schema {
	s := schema{Schema: ddl.New(db.main.conn), db: db}
	s.Lock = func(tables ...string) error {
		wanted := tableLocks{}
		for _, table := range tables {
			wanted[table] = noReaders
		}
		return db.lockTables(wanted)
	}
	return s
}

// reshape forgets what was worked out from the schema.
func (db *database) reshape() {
	clear(db.shapes)
	db.main.stale = true
}

// alter comes before anything may change in the application's tables, other than through Rows.
func (db *database) alter() error {
	if err := db.settleDoubled(); err != nil {
		return err
	}
	db.reshape()
	db.tx.lookups.forget()
	return db.mark()
}

func (s schema) Fingerprint() (string, error) {
	fingerprint, err := s.Schema.Fingerprint()
	if err != nil {
		return "", s.db.explain(err)
	}
	health, err := s.db.capture.health()
	return fingerprint + " " + health, err
}

func (s schema) Describe() ([]*catalog.Table, error) {
	tables, _, err := s.db.describe()
	return tables, err
}

func (db *database) describe() (tables []*catalog.Table, oids []uint32, err error) {
	tables, oids, err = db.describeWithLineages()
	// A database that is being made a site is refused instead, while a person is there to read why.
	if err != nil || db.tx.founding {
		return tables, oids, db.explain(err)
	}
	barred, err := db.capture.barred(tables)
	for _, t := range tables {
		if statements := barred[t.Name]; statements != nil {
			t.Unfit = notOwned + "it, or may not use its schema; " + haveRun + strings.Join(statements, " ")
		}
	}
	return tables, oids, err
}

func (s schema) Caveats(captured []*catalog.Table) ([]string, error) {
	caveats, err := s.Schema.Caveats(captured)
	return caveats, s.db.explain(err)
}

func (s schema) Export(tables []*catalog.Table) (engine.Blueprint, error) {
	plan, err := s.Schema.Export(tables)
	return plan, s.db.explain(err)
}

func (s schema) Survey(plan engine.Blueprint, tables []*catalog.Table) (engine.Blueprint, error) {
	plan, err := s.Schema.Survey(plan, tables)
	return plan, s.db.explain(err)
}

func (s schema) Build(plan engine.Blueprint, load func() error) (leftOut []string, err error) {
	err = s.change(func() error {
		leftOut, err = s.Schema.Build(plan, func() error {
			if s.db.reshape(); load == nil {
				return nil
			}
			return load()
		})
		return err
	})
	return leftOut, err
}

func (s schema) change(work func() error) error {
	return s.db.writing(func() error {
		defer s.db.reshape()
		if err := s.db.alter(); err != nil {
			return err
		}
		return s.db.explain(work())
	})
}
