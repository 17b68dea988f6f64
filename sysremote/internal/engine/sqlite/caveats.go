package sqlite

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

func (s schemaManager) Caveats(captured []*catalog.Table) ([]string, error) {
	ps, err := s.db.loadSchema()
	if err != nil {
		return nil, err
	}
	var caveats []string
	for _, o := range ps.ofKind(kindVirtual) {
		if !isRebuildable(o.virtual) {
			caveats = append(caveats, fmt.Sprintf("Writes to the virtual table %s (%s) are not captured.", o.name, o.virtual.Module))
		}
	}
	reasons, err := s.db.tempTriggers.copyTriggers(namesOf(captured))
	if err != nil {
		return nil, err
	}
	for _, table := range captured {
		caveats = append(caveats, skippedTriggers(table.Name, ps.triggersOn(table.Name), reasons)...)
	}
	if holders := tablesWithBlobs(captured); len(holders) > 0 {
		caveats = append(caveats, "Blobs that are written in place (sqlite3_blob_write) are not captured; "+
			"blob columns are in "+commas(holders)+".")
	}
	return caveats, s.db.tempTriggers.dropAll()
}

// skippedTriggers returns a sentence for each reason why some of a table's triggers cannot run on apply.
func skippedTriggers(table string, triggers []*schemaObject, reasons skipReasons) []string {
	names := map[string][]string{}
	for _, o := range triggers {
		if reason, ok := reasons[o]; ok {
			names[reason] = append(names[reason], o.name)
		}
	}
	return mapped(slices.Sorted(maps.Keys(names)), func(reason string) string {
		return fmt.Sprintf("Changes to %s from other sites will not fire %s (%s).", table, commas(names[reason]), reason)
	})
}

func tablesWithBlobs(tables []*catalog.Table) []string {
	isBlob := func(c catalog.Column) bool { return c.Type != "" && affinityOf(c.Type, false) == noAffinity }
	tables = filtered(tables, func(t *catalog.Table) bool { return slices.ContainsFunc(t.Columns, isBlob) })
	return mapped(tables, func(t *catalog.Table) string { return t.Name })
}
