package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

type tableRename struct {
	From qualifiedName `parser:"@@"`
	To   qualifiedName `parser:"'RENAMED' 'TO' @@"`
}

func declareTableRenamed(s *script, given *tableRename) error {
	to, err := s.replicableTable(given.To)
	if err != nil {
		return err
	}
	for _, from := range slices.Backward(s.catalog.Tables) {
		named := catalog.SameName(from.LastName(), given.From.withOwner()) || catalog.SameName(from.LastName(), given.From.name().text)
		if from.Unfit == catalog.Gone && from.Dropped && named {
			catalog.DeclareTableRenamed(s.catalog, from, to)
			return nil
		}
	}
	return failf(given.From.name().offset, "no table %s has been dropped: name it as the exception does", given.From.name())
}

type columnRename struct {
	From  name          `parser:"@@"`
	Table qualifiedName `parser:"'OF' @@"`
	To    name          `parser:"'RENAMED' 'TO' @@"`
}

func declareColumnRenamed(s *script, given *columnRename) error {
	t, err := s.replicableTable(given.Table)
	if err != nil {
		return err
	}
	to := t.Column(given.To.text)
	if to < 0 {
		return noColumn(t, given.To)
	}
	for _, from := range slices.Backward(t.Former) {
		if catalog.SameName(from.Name, given.From.text) {
			catalog.DeclareColumnRenamed(s.catalog, t, from.ID, t.Columns[to].ID)
			return nil
		}
	}
	return failf(given.From.offset, "table %s has lost no column %s: name it as the exception does", show(t.Name), given.From)
}

type rebuildEnd struct {
	Finished bool `parser:"@'FINISHED'"`
}

func declareRebuildFinished(s *script, _ *rebuildEnd) error {
	s.effects.RebuildFinished = true
	return nil
}

type versionSetting struct {
	Local bool `parser:"@'LOCAL' | 'REPLICATED'"`
}

func setUserVersion(s *script, given *versionSetting) error {
	s.catalog.LocalVersion = given.Local
	return nil
}

func dumpUserVersion(c *catalog.Catalog) []string {
	if !c.LocalVersion {
		return nil
	}
	return []string{"SET USER_VERSION LOCAL"}
}
