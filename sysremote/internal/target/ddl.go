package target

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// createOrAlter creates the table of the next mapping, or alters it as far as the agent may.
func (r *remapping) createOrAlter(c *catalog.Catalog) error {
	if err := r.renameTable(); err != nil {
		return err
	}
	if t := c.Table(r.next.Name); isCopy(t) {
		return cannotWork(r.title, "take that table out of the share", "%s is the name of a table that is copied here", t.Name)
	}
	if other := c.LocalTargetAt(r.next.Name); other != nil {
		return cannotWork(r.title, "rename one of the two", "%s is the target of the table %s too", r.next.Name, other.Source.Name)
	}
	t, err := r.db.Table(r.next.Name)
	switch {
	case err != nil:
		return err
	case t == nil && r.old != nil && !r.redeclared:
		return nil // No rows are coming that would fill a new table, so bind reports that it is gone.
	case t == nil:
		return r.createTable()
	}
	if t, err = r.renameColumns(t); err != nil {
		return err
	}
	if r.next.Made && r.next.Kind == catalog.TargetTable && unfilledColumn(t.Table, filledNames(r.next)) != "" {
		if err := r.moveAside(t.Name); err != nil {
			return err
		}
		return r.createTable()
	}
	if err := r.widenColumns(t); err != nil {
		return err
	}
	return r.addColumns(t)
}

// widenColumns has a table that the agent created follow the types of its source.
func (r *remapping) widenColumns(t *engine.TargetTable) error {
	if !r.next.Made || r.oldDef == nil {
		return nil
	}
	was := r.oldDef.Source
	retyped := func(c catalog.Column) bool {
		return was.Position(c.ID) >= 0 && was.Columns[was.Position(c.ID)].Type != c.Type
	}
	for _, c := range r.neededColumns() {
		concerns := func(source catalog.Column) bool { return c.uses != nil && c.uses(source.ID) && retyped(source) }
		if t.Column(c.name) < 0 || !slices.ContainsFunc(r.def.Source.Columns, concerns) {
			continue
		}
		wanted, err := c.sqlType()
		if err == nil {
			err = r.db.Widen(t.Name, t.Columns[t.Column(c.name)], wanted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *remapping) renameTable() error {
	if r.old == nil || catalog.SameName(r.old.Name, r.next.Name) {
		return nil
	}
	from, bareFrom := r.db.Quoted(r.old.Name)
	to, bareTo := r.db.Quoted(r.next.Name)
	if strings.TrimSuffix(from, bareFrom) != strings.TrimSuffix(to, bareTo) {
		r.next.Name = r.old.Name // Only a person should move it to another schema.
		return nil
	}
	t, err := r.db.Table(r.old.Name)
	if t == nil {
		return err // Somebody may have renamed it already.
	}
	return r.execRename(rename{table: t.Name, to: r.next.Name})
}

func (r *remapping) execRename(n rename) error {
	r.renamed = append(r.renamed, n)
	table, _ := r.db.Quoted(n.table)
	if _, bare := r.db.Quoted(n.to); n.from == "" {
		return r.db.Alter("ALTER TABLE " + table + " RENAME TO " + bare)
	}
	return r.db.Alter("ALTER TABLE " + table + " RENAME COLUMN " + portable.Quote(n.from) + " TO " + portable.Quote(n.to))
}

func (r *remapping) renamedTable(name string) bool {
	return slices.ContainsFunc(r.renamed, func(n rename) bool { return n.from == "" && catalog.SameName(n.table, name) })
}

// formerName returns the nth name to try for a table or a column that is moved out of the way.
func formerName(name string, n int) string {
	if n == 1 {
		return name + "_former"
	}
	return name + "_former" + strconv.Itoa(n)
}

// moveAside frees the name of a table, if there is one, by renaming it.
func (r *remapping) moveAside(name string) error {
	t, err := r.db.Table(name)
	for n := 1; t != nil && err == nil; n++ {
		free := formerName(t.Name, n)
		var taken *engine.TargetTable
		if taken, err = r.db.Table(free); taken == nil && err == nil {
			r.notef("The table %s is now stored in another form. What it held is kept as %s, which you may drop.", t.Name, free)
			return r.execRename(rename{table: t.Name, to: free})
		}
	}
	return err
}

// renameColumns skips the renames that somebody has made already, and returns the table as it then is.
func (r *remapping) renameColumns(t *engine.TargetTable) (*engine.TargetTable, error) {
	due := slices.DeleteFunc(r.columnRenames(), func(n rename) bool { return t.Column(n.from) < 0 })
	if len(due) == 0 {
		return t, nil
	}
	var first, last []rename
	for i, n := range due {
		n.table, n.from = t.Name, t.Columns[t.Column(n.from)].Name
		switch taken := t.Column(n.to); {
		case taken < 0:
			first = append(first, n)
		case slices.ContainsFunc(due, func(other rename) bool { return catalog.SameName(other.from, n.to) }):
			// Another rename frees the name, as when two columns swap theirs.
			temporary := "sysremote" + strconv.Itoa(i)
			first, last = append(first, rename{t.Name, n.from, temporary}), append(last, rename{t.Name, temporary, n.to})
		case hasName(r.next.Retired, n.to):
			first = append(first, r.moveRetiredAside(t, t.Columns[taken].Name), n)
		default:
			return nil, cannotWork(r.title, "rename or drop the one that is in the way",
				"its column %s is to be renamed to %s, which it has already", n.from, n.to)
		}
	}
	for _, n := range slices.Concat(first, last) {
		if err := r.execRename(n); err != nil {
			return nil, err
		}
	}
	return r.db.Table(t.Name)
}

// moveRetiredAside returns the rename that frees the name of a column whose source was dropped.
func (r *remapping) moveRetiredAside(t *engine.TargetTable, name string) rename {
	n := 1
	for t.Column(formerName(name, n)) >= 0 {
		n++
	}
	r.next.Retired = append(slices.DeleteFunc(r.next.Retired, sameName(name)), formerName(name, n))
	r.notef("In %s, the column %s that had no source any more is now called %s.", r.title, name, formerName(name, n))
	return rename{t.Name, name, formerName(name, n)}
}

// A neededColumn is one that the target's table must have. Its type is worked out only if it has to be created.
type neededColumn struct {
	name     string
	optional bool
	sqlType  func() (string, error)
	// uses, unless nil, reports whether its values come from a column of the source.
	uses func(change.ColumnID) bool
}

func (c neededColumn) sql() (string, error) {
	sqlType, err := c.sqlType()
	return strings.TrimSpace(portable.Quote(c.name) + " " + sqlType), err
}

func (r *remapping) neededColumns() (columns []neededColumn) {
	var beforeImages []neededColumn
	for _, c := range r.next.Columns {
		i := r.def.Source.Position(c.ID)
		sqlType := func() (string, error) {
			return r.db.Type(sourceType(r.def, i, cmp.Or(r.def.Forms[i].Held, r.def.Forms[i].Type)))
		}
		uses := func(id change.ColumnID) bool { return id == c.ID }
		if columns = append(columns, neededColumn{c.Name, c.Optional, sqlType, uses}); c.Before != "" {
			beforeImages = append(beforeImages, neededColumn{c.Before, c.Optional, sqlType, uses})
		}
	}
	for _, e := range r.def.Target.Expressions {
		columns = append(columns, neededColumn{name: e.Name, uses: e.Uses, sqlType: func() (string, error) {
			formula, err := compile(r.db, r.def, r.title, e, "")
			if err != nil {
				return "", err
			}
			return formula.Type(), nil
		}})
	}
	if r.next.Kind == catalog.TargetCCD {
		for i, name := range ccdColumns {
			sqlType := func() (string, error) { return ccdTypes[i] + " NOT NULL", nil }
			columns = append(columns, neededColumn{name: r.db.Spelling(name), sqlType: sqlType})
		}
	}
	return append(columns, beforeImages...)
}

// createTable declares no constraint but the primary key, so that the table takes whatever the source comes to hold.
func (r *remapping) createTable() error {
	r.old, r.next.Made, r.next.Retired = nil, true, nil
	var parts, key []string
	for _, c := range r.neededColumns() {
		sql, err := c.sql()
		if err != nil {
			return err
		}
		parts = append(parts, sql)
	}
	for _, id := range r.next.Key {
		if c := r.next.Column(id); c != nil && !appendOnly(r.next) {
			key = append(key, c.Name)
		}
	}
	if key != nil {
		parts = append(parts, "PRIMARY KEY "+portable.List(key))
	}
	if err := r.db.MakeRoom(r.next.Name); err != nil {
		return err
	}
	table, _ := r.db.Quoted(r.next.Name)
	err := r.db.Alter(fmt.Sprintf("CREATE TABLE %s (\n  %s\n)", table, strings.Join(parts, ",\n  ")))
	if err != nil || r.next.Kind != catalog.TargetCCD {
		return err
	}
	sql, err := r.db.IndexSQL(r.next.Name, collect(ccdColumns[:ccdIntent+1], r.db.Spelling), false)
	if err != nil {
		return err
	}
	return r.db.Alter(sql)
}

// addColumns adds those that are missing. A table that the agent did not create gets only those that the source has gained.
func (r *remapping) addColumns(t *engine.TargetTable) error {
	table, _ := r.db.Quoted(t.Name)
	for _, c := range r.neededColumns() {
		if t.Column(c.name) >= 0 || !r.next.Made && !c.optional {
			continue
		}
		sql, err := c.sql()
		if err == nil {
			err = r.db.Alter("ALTER TABLE " + table + " ADD COLUMN " + sql)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
