package ddl

import (
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

// ErrNoTable means that a table of the catalog is not in the database.
var ErrNoTable = errors.New("no such table")

// Facts are what capture and apply need of a table, beyond what the catalog holds.
// They are true until the schema changes, as it does in Build after the load.
type Facts struct {
	OID uint32
	// Partitioned is set if the rows are in partitions. If not, ONLY keeps out the rows of tables that inherit from it.
	Partitioned bool
	// IdentityAlways names the columns that an INSERT sets only with OVERRIDING SYSTEM VALUE, and an UPDATE never.
	IdentityAlways []string
	Generated      []Generated
	// Triggers and Rules are set if the table or a partition has one of the application's that an ordinary session fires.
	Triggers, Rules bool
	// ForeignKeys is set if one leads from or to the table or a partition.
	ForeignKeys bool
	// DeferrableUniques is set if a key, a unique or an exclusion constraint is DEFERRABLE.
	DeferrableUniques bool
	// Unvalidated is set if a check is NOT VALID.
	Unvalidated bool
}

// A Generated column is computed from the others by an expression.
type Generated struct{ Name, Type, Expression string }

// Facts reads a table's. If it is missing, the error wraps [ErrNoTable].
func (s *Schema) Facts(table *catalog.Table) (Facts, error) {
	l, err := s.db.readRelations(QuotedName(table))
	if err != nil {
		return Facts{}, err
	}
	r := l.table(table.Name)
	if r == nil {
		return Facts{}, fmt.Errorf("%w: %s", ErrNoTable, table.Name)
	}
	f := Facts{OID: r.OID, Partitioned: r.PartitionKey != ""}
	for _, a := range r.Columns {
		if a.Identity == "a" {
			f.IdentityAlways = append(f.IdentityAlways, a.Name)
		}
		if a.Generated != "" {
			f.Generated = append(f.Generated, Generated{Name: a.Name, Type: a.Type, Expression: a.Expression})
		}
	}
	var oids []int64
	for _, part := range l {
		oids = append(oids, int64(part.OID))
		f.Triggers = f.Triggers || slices.ContainsFunc(part.Triggers, func(t trigger) bool { return t.Enabled == "O" })
		f.Unvalidated = f.Unvalidated || slices.ContainsFunc(part.Constraints, func(c constraint) bool {
			return c.Kind == "c" && c.Enforced && !c.Validated
		})
		f.DeferrableUniques = f.DeferrableUniques || slices.ContainsFunc(part.Indexes, func(x index) bool { return x.Deferrable })
	}
	found, err := queryRows[struct{ Keys, Rules bool }](s.db, `SELECT
		EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND ARRAY[conrelid::int8, confrelid::int8] && $1::int8[]) AS keys,
		EXISTS (SELECT FROM pg_rewrite WHERE ev_enabled = 'O' AND ev_class = ANY ($1::int8[]::oid[])) AS rules`, oids)
	if err != nil {
		return Facts{}, err
	}
	f.ForeignKeys, f.Rules = found[0].Keys, found[0].Rules
	return f, nil
}

// Caveats implements [engine.Schema].
func (s *Schema) Caveats([]*catalog.Table) ([]string, error) {
	l, err := s.db.readRelations("")
	var caveats []string
	for _, r := range l {
		if kind, ok := map[string]string{"m": "materialized view", "f": "foreign table"}[r.Kind]; ok && r.Parent == 0 {
			caveats = append(caveats, fmt.Sprintf("The %s %s is not replicated.", kind, r.catalogName()))
		}
	}
	return caveats, err
}
