package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Widen rebuilds the table if the column would convert the new values. Those that it has get the new affinity,
// except where that would turn text into numbers. Then it gets none.
func (t targets) Widen(table string, c catalog.Column, wanted string) error {
	ps, err := t.db.loadSchema()
	if err != nil {
		return err
	}
	s, err := ps.Table(table)
	if err != nil {
		return err
	}
	has := s.Columns[s.Column(c.Name)].Affinity
	if has.Keeps(dbschema.AffinityOf(wanted, false)) {
		return nil
	} else if has == dbschema.TextAffinity {
		wanted = ""
	}
	definition := s.Definition
	definition.Columns = slices.Clone(definition.Columns)
	definition.Columns[definition.Column(c.Name)].Type = syntax.Scan(wanted)
	if err := t.db.tempTriggers.dropAll(); err != nil {
		return err
	}
	return asRefusal(t.rebuild(s, definition))
}

func (t targets) rebuild(s *dbschema.Table, definition syntax.Table) error {
	described := s.Describe()
	for i := range described.Columns {
		described.Columns[i].ID = change.ColumnID(i + 1)
	}
	r := &tableUpdater{schemaBuilder: &schemaBuilder{db: t.db}, live: s}
	r.Here, r.Was, r.Now = described, described, described
	return r.rebuild(definition.SQL(s.Name), definition)
}
