package sqlite

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/schemadump"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// schemaManager is the database seen as an [engine.Schema].
type schemaManager struct{ db *database }

func (schemaManager) Engine() string { return schemadump.Engine }

func (schemaManager) Dialect() sqltoken.Dialect { return syntax.Dialect() }

// loadSchema returns the present schema, which it reads only if that may have changed.
func (db *database) loadSchema() (*dbschema.Schema, error) {
	// Within a transaction, no other connection's change can come into view.
	if !db.conn.InTransaction() {
		if err := db.refreshCaches(); err != nil {
			return nil, err
		}
	}
	if db.parsed != nil {
		return db.parsed, nil
	}
	// A copy of a trigger may name what is gone, and no write to its table would then compile.
	if err := db.tempTriggers.dropAll(); err != nil {
		return nil, err
	}
	ps, err := dbschema.Read(db.conn)
	db.parsed = ps
	return ps, err
}

// Fingerprint combines the schema's version, which reveals a table that was dropped and made
// again, with a digest of its text, which reveals a restored file that has the same version.
// The application's own number for its schema is a part of it too, and so is which table a contentless index is taken to follow.
func (s schemaManager) Fingerprint() (string, error) {
	sum := sha256.New()
	var buffer []byte
	err := s.db.conn.Query(dbschema.ListObjects, nil, func(row change.Row) error {
		buffer = row.Append(buffer[:0])
		_, err := sum.Write(buffer)
		return err
	})
	if err != nil {
		return "", err
	}
	ps, err := s.db.loadSchema()
	if err != nil {
		return "", err
	}
	for _, x := range ps.Virtuals.Implied() {
		sum.Write([]byte(x.Name + " " + x.Content.Name))
	}
	version, err := s.db.conn.Int("PRAGMA schema_version")
	if err != nil {
		return "", err
	}
	own, err := s.db.conn.Int("PRAGMA user_version")
	return fmt.Sprintf("%d-%d-%x", version, own, sum.Sum(nil)[:12]), err
}

func (s schemaManager) Describe() ([]*catalog.Table, error) {
	ps, err := s.db.loadSchema()
	if err != nil {
		return nil, err
	}
	var tables []*catalog.Table
	for _, o := range s.db.listed(ps) {
		schema, err := ps.Table(o.Name)
		if err != nil {
			return nil, err
		}
		table, err := ps.Describe(schema)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// listed returns what the catalog lists as tables, oldest first.
func (db *database) listed(ps *dbschema.Schema) []*dbschema.Object {
	counts := db.ownCounts(ps)
	return lists.Filter(slices.Concat(ps.OfKind(dbschema.KindTable), ps.OfKind(dbschema.KindVirtual)), func(o *dbschema.Object) bool {
		if o.Kind == dbschema.KindTable {
			return o != counts
		}
		// An index that is being built has no triggers yet, and so looks as if it held its own rows.
		b := db.building
		return ps.Virtuals.IsListed(o) && (b == nil || !b.made.Has(o.Name) || b.tables.Has(o.Name))
	})
}
