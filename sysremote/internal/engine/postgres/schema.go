package postgres

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// schema adds to the package ddl what belongs to a connection: its errors and its caches.
type schema struct {
	*ddl.Schema
	db *database
}

func (db *database) Schema() engine.Schema {
	s := schema{Schema: ddl.New(db.main.conn).WithMoney(db.main.locale.moneyDecimals), db: db}
	s.Lock = func(tables ...string) error {
		wanted := tableLocks{}
		for _, table := range tables {
			wanted[table] = noReaders
		}
		return db.locker.lockOrRetry(wanted)
	}
	return s
}

// forgetSchema forgets what was worked out from the schema.
func (db *database) forgetSchema() {
	clear(db.tableInfos)
	db.tx.sequences = nil
	db.main.stale = true
}

// beforeSchemaChange must be called before the application's tables are changed other than through Rows.
func (db *database) beforeSchemaChange() error {
	if err := (triggers{db}).restore(); err != nil {
		return err
	}
	if err := db.tx.checkBroken(); err != nil {
		return err
	}
	if err := db.deferred.checkEarly(); err != nil {
		return err
	}
	db.forgetSchema()
	db.tx.lookups.forget()
	return db.tx.excludeFromCapture()
}

func (s schema) Fingerprint() (string, error) {
	if err := (triggers{s.db}).restore(); err != nil {
		return "", err
	}
	fingerprint, err := s.Schema.Fingerprint()
	if err != nil {
		return "", s.db.server.explain(err)
	}
	health, err := s.db.capture.health()
	if err != nil {
		return "", err
	}
	largeObjects, err := s.db.capture.largeObjectsInDoubt()
	return fmt.Sprint(fingerprint, " ", health, largeObjects, " ", s.db.main.locale.moneyDecimals), err
}

func (s schema) Describe() ([]*catalog.Table, error) {
	tables, _, err := s.db.describe()
	return tables, err
}

// Mark has nothing to do, since every table has an oid.
func (schema) Mark(_, _ []*catalog.Table) error { return nil }

func (s schema) Sample(table *catalog.Table, keys []string, limit int) ([][]string, bool, error) {
	rows, readable, err := s.Schema.Sample(table, keys, limit)
	return rows, readable, s.db.server.explain(err)
}

func (s schema) Caveats(captured []*catalog.Table) ([]string, error) {
	caveats, err := s.Schema.Caveats(captured)
	return caveats, s.db.server.explain(err)
}

func (s schema) Export(tables []*catalog.Table) (engine.SchemaDump, error) {
	plan, err := s.Schema.Export(tables)
	if err == nil {
		plan.MoneyDecimals, err = s.db.inspect().moneyDecimalsOf(tables)
	}
	return plan, s.db.server.explain(err)
}

func (s schema) RefineTypes(plan engine.SchemaDump, tables []*catalog.Table) (engine.SchemaDump, error) {
	plan, err := s.Schema.RefineTypes(plan, tables)
	return plan, s.db.server.explain(err)
}

func (s schema) Build(plan engine.SchemaDump, load func() error) (leftOut []string, err error) {
	err = s.change(func() error {
		leftOut, err = s.Schema.Build(plan, func() error {
			if s.db.forgetSchema(); load == nil {
				return nil
			}
			return load()
		})
		return err
	})
	return leftOut, err
}

func (s schema) change(work func() error) error {
	return s.db.tx.inWrite(func() error {
		defer s.db.forgetSchema()
		if err := s.db.beforeSchemaChange(); err != nil {
			return err
		}
		return s.db.server.explain(work())
	})
}
