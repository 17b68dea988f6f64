package sqlite

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (s schemaManager) Caveats(captured []*catalog.Table) ([]string, error) {
	ps, err := s.db.loadSchema()
	if err != nil {
		return nil, err
	}
	var caveats []string
	reasons, err := s.db.tempTriggers.copyTriggers(dbschema.NamesOf(captured))
	if err != nil {
		return nil, err
	}
	for _, table := range captured {
		caveats = append(caveats, skippedTriggers(table.Name, ps.TriggersOn(table.Name), reasons)...)
	}
	return caveats, s.db.tempTriggers.dropAll()
}

// skippedTriggers returns a sentence for each reason why some of a table's triggers cannot run on apply.
func skippedTriggers(table string, triggers []*dbschema.Object, reasons skipReasons) []string {
	names := map[string][]string{}
	for _, o := range triggers {
		if reason, ok := reasons[o]; ok {
			names[reason] = append(names[reason], o.Name)
		}
	}
	return lists.Map(slices.Sorted(maps.Keys(names)), func(reason string) string {
		return fmt.Sprintf("Changes to %s from other sites will not run all of %s (%s).", table, syntax.Commas(names[reason]), reason)
	})
}
