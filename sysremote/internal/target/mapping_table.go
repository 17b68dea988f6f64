package target

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// mappingRows returns the rows of SYSREMOTETARGETCOLUMN.
func mappingRows(targets []*catalog.LocalTarget) (rows []store.TargetColumn) {
	for _, local := range targets {
		m := local.Mapping
		if m == nil || m.Copy {
			continue
		}
		add := func(source, target, before string) {
			rows = append(rows, store.TargetColumn{Table: m.Name, SourceTable: m.Source, Source: source, Target: target, Before: before})
		}
		for _, c := range m.Columns {
			add(c.Source, c.Name, c.Before)
		}
		for _, e := range local.Target.Expressions {
			if local.Problem == "" {
				add(expressionText(e, local.Source), e.Name, "")
			}
		}
	}
	return rows
}

// checkRenamesAreMapped refuses the rename of a source column whose row somebody has deleted from SYSREMOTETARGETCOLUMN.
func (r *remapping) checkRenamesAreMapped(stored []store.TargetColumn) error {
	if r.old == nil || r.old.Copy {
		return nil
	}
	check := func(id change.ColumnID, oldName, sourceColname, targetColname string) error {
		source := r.def.Source
		i := source.Position(id)
		mapped := slices.ContainsFunc(stored, func(row store.TargetColumn) bool {
			return catalog.SameName(row.Table, r.old.Name) && catalog.SameName(row.Source, sourceColname)
		})
		if mapped || i < 0 || source.Columns[i].Name == oldName {
			return nil
		}
		return &Problem{
			Cause: fmt.Sprintf("the column %s of %s was renamed to %s, and SYSREMOTETARGETCOLUMN has no row that maps it to %s",
				oldName, source.Name, source.Columns[i].Name, r.old.Name),
			Remedy: fmt.Sprintf("put that back: INSERT INTO sysremotetargetcolumn (table_name, source_colname, target_colname) "+
				"VALUES (%s, %s, %s)", change.String(r.old.Name), change.String(sourceColname), change.String(targetColname)),
		}
	}
	for _, c := range r.next.Columns {
		if old := r.old.Column(c.ID); old != nil {
			if err := check(c.ID, old.Source, old.Source, old.Name); err != nil {
				return err
			}
		}
	}
	if r.redeclared {
		return nil // The old expressions have been replaced, or never had rows.
	}
	for _, e := range r.oldDef.Target.Expressions {
		for _, c := range r.oldDef.Source.Columns {
			if !e.Uses(c.ID) {
				continue
			}
			if err := check(c.ID, c.Name, expressionText(e, r.oldDef.Source), e.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
