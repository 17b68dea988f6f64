package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// A columnTracer finds which column of a rebuilt table is which, since the copying may have renamed it. Equal values are
// proof, a name counts unless something speaks against it, and a column that neither finds counts as dropped.
type columnTracer struct {
	was, now *catalog.Table
	// same says for each former and each present column whether they hold the same values.
	same  [][]bool
	empty bool
	// ownSchema is set if each site changes its own schema, so that the names are all that the sites have in common.
	ownSchema bool
	// placesMove is set if a column's place says nothing: Django moves the one that it alters to the end, and renames with ALTER TABLE.
	placesMove bool
	// named holds the present position of each former column by its name, and found by proof. Both have -1 for none.
	named, found []int
}

// trace corrects the ids that the present columns have. With byName, only their names have given them those.
func (c *columnTracer) trace(byName bool) {
	for i, column := range c.was.Columns {
		at := c.now.Position(column.ID)
		if c.named = append(c.named, at); at >= 0 && byName && !c.same[i][at] {
			at = -1
		}
		c.found = append(c.found, at)
	}
	byValues := make([]int, len(c.found))
	for i := range byValues {
		byValues[i] = c.byValues(i)
	}
	for i, at := range byValues {
		c.weigh(i, at, byValues)
	}
	c.findKey()
	for i := range c.now.Columns {
		c.now.Columns[i].ID = 0
	}
	for i, at := range c.found {
		own := c.now.Column(c.was.Columns[i].Name)
		switch {
		case at >= 0:
		case c.free(c.named[i]) && (c.ownSchema || c.placesMove || !c.mayBeSwapped(i)):
			at = c.named[i]
		case c.ownSchema && byName && c.free(own) && !slices.Contains(c.named, own):
			at = own
		}
		if at >= 0 {
			c.now.Columns[at].ID = c.was.Columns[i].ID
		}
	}
}

// free reports whether there is a present column at a position, which no former one is proved to be.
func (c *columnTracer) free(at int) bool { return at >= 0 && !slices.Contains(c.found, at) }

// byValues returns the present column that alone has a former one's values, or has them in its place; or -1.
func (c *columnTracer) byValues(old int) int {
	match := func(i, at int) bool { return c.found[i] < 0 && c.free(at) && c.same[i][at] }
	if old < len(c.now.Columns) && match(old, old) {
		return old
	}
	at := only(len(c.now.Columns), func(at int) bool { return match(old, at) })
	if at < 0 || only(len(c.found), func(i int) bool { return match(i, at) }) != old {
		return -1
	}
	return at
}

// weigh decides between the column that has a former one's values and another that has its name.
func (c *columnTracer) weigh(old, at int, byValues []int) {
	switch named := c.named[old]; {
	case at < 0:
	case named < 0, at == old, slices.Contains(byValues, named):
		c.found[old] = at
	case named != old:
		c.named[old] = -1 // It may have been renamed, or copied and then changed.
	}
}

// findKey takes a key of one column for the former key, if rows are still found by it or there are none.
func (c *columnTracer) findKey() {
	if len(c.was.Key) != 1 || len(c.now.Key) != 1 {
		return
	}
	old, at := c.was.Key[0], c.now.Key[0]
	rowsFound := slices.ContainsFunc(c.same, func(row []bool) bool { return slices.Contains(row, true) })
	unclaimed := c.found[old] < 0 && c.named[old] < 0 && c.free(at) && !slices.Contains(c.named, at)
	if unclaimed && (c.empty || rowsFound) && catalog.SameName(c.was.Columns[old].Type, c.now.Columns[at].Type) {
		c.found[old] = at
	}
}

// mayBeSwapped reports whether two names have changed places and their types have not, with no values to say what that means.
func (c *columnTracer) mayBeSwapped(old int) bool {
	other := c.named[old]
	if other == old || other >= len(c.named) || c.named[other] != old || c.found[other] >= 0 {
		return false
	}
	keptName := func(i int) bool { return catalog.SameName(c.was.Columns[i].Name, c.now.Columns[c.named[i]].Name) }
	if !keptName(old) || !keptName(other) {
		return false // A RENAME has said which is which.
	}
	stays := func(i int) bool {
		return catalog.SameName(c.was.Columns[i].Type, c.now.Columns[i].Type) && slices.Contains(c.was.Key, i) == slices.Contains(c.now.Key, i)
	}
	return stays(old) && stays(other)
}

// only returns the one position below n at which a condition holds, or -1.
func only(n int, holds func(int) bool) int {
	found := -1
	for i := range n {
		if holds(i) && found >= 0 {
			return -1
		} else if holds(i) {
			found = i
		}
	}
	return found
}

// holdsRowsOf reports whether a table has a former one's rows: half of its columns are there by
// name or by their values, and the values of one outside the key prove it.
func holdsRowsOf(was, now *catalog.Table, same [][]bool) bool {
	proved, there := false, 0
	for i, column := range was.Columns {
		byValues := slices.Contains(same[i], true)
		proved = proved || byValues && (!slices.Contains(was.Key, i) || len(was.Key) == len(was.Columns))
		if byValues || now.Column(column.Name) >= 0 {
			there++
		}
	}
	return proved && 2*there > len(was.Columns)
}

// byNames returns a described table with the ids of a former one's columns of the same names.
func byNames(was, described *catalog.Table) *catalog.Table {
	now := *described
	now.Columns = slices.Clone(described.Columns)
	for i := range now.Columns {
		now.Columns[i].ID = 0
	}
	engine.Trace(was, &now, nil)
	return &now
}
