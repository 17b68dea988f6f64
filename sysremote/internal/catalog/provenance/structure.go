package provenance

import (
	"regexp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// Structure is the only evidence on a copy that is still empty, and on rows that were moved or converted rather than copied.

var (
	// copyWords mark a table as a copy by themselves, as in _knex_temp_alter123.
	copyWords = strings.Fields("tmp temp backup bak bkp bk copy archive archived snapshot dump")
	// versionWords do so only beside the name of the original, as in new__payroll.
	versionWords = strings.Fields("new old orig original prev previous next v alembic rebuild migration history audit staging save saved")
	// ordinaryColumns are found in tables of every kind, so two tables are not alike for having them.
	ordinaryColumns = strings.Fields(`id uuid guid pk key name title label value val data body text content note notes comment
		description type kind status state code date time timestamp version active enabled position qty quantity amount count
		num number price total email url slug message payload created updated modified deleted`)
	// stampWords are in the names of columns that say when a row was written.
	stampWords = strings.Fields("create created creation update updated modified inserted")

	word = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{L}+|\p{N}+`)
)

// words splits a name at punctuation, digits and capitals, and returns the parts in lower case.
func words(name string) []string {
	found := word.FindAllString(name, -1)
	for i := range found {
		found[i] = strings.ToLower(found[i])
	}
	return found
}

// hasWords reports whether some words stand in a row among all.
func hasWords(all, some []string) bool { return wordsAt(all, some) >= 0 }

func wordsAt(all, some []string) int {
	for i := 0; len(some) > 0 && i+len(some) <= len(all); i++ {
		if slices.Equal(all[i:i+len(some)], some) {
			return i
		}
	}
	return -1
}

// unqualified returns a table's name without its schema.
func unqualified(name string) string { return name[strings.Index(name, ".")+1:] }

// namedAfter reports whether a name is another's with nothing added but what marks a copy: payroll_2023, archive.payroll.
func namedAfter(name, original string) bool {
	all, some := words(unqualified(name)), words(unqualified(original))
	if at := wordsAt(all, some); at >= 0 {
		return !slices.ContainsFunc(slices.Delete(all, at, at+len(some)), func(w string) bool { return !marksVersion(w) })
	}
	// Rails puts an a before the name, and people leave out the underscore.
	before, after, found := strings.Cut(strings.Join(all, ""), strings.Join(some, ""))
	return found && len(some) > 0 && (before == "a" && after == "" || marksVersion(before+after))
}

func marksVersion(w string) bool {
	return slices.Contains(copyWords, w) || slices.Contains(versionWords, w) || w != "" && strings.Trim(w, "0123456789") == ""
}

// attributes returns the positions of a table's columns outside its key, or of all if it has no others.
func attributes(t *catalog.Table) (positions []int) {
	for i, column := range t.Columns {
		if len(t.Key) == len(t.Columns) || !slices.Contains(t.Key, i) && !catalog.SameName(column.Name, "id") {
			positions = append(positions, i)
		}
	}
	return positions
}

// common returns the positions of the original's attributes whose names the table has too.
func common(t, original *catalog.Table) []int {
	return slices.DeleteFunc(attributes(original), func(i int) bool { return t.Column(original.Columns[i].Name) < 0 })
}

// overlaps reports whether a table has a column of the original's, or may have all under other names.
func overlaps(t, original *catalog.Table) bool {
	return len(common(t, original)) > 0 || len(t.Columns) == len(original.Columns)
}

// Alike reports whether two tables have at least half of their columns in common.
func Alike(t, original *catalog.Table) bool {
	return 2*len(common(t, original)) >= max(len(attributes(t)), len(attributes(original)))
}

// refers reports whether a column holds the keys of another table.
func refers(t *catalog.Table, column int) bool {
	parts := words(t.Columns[column].Name)
	return len(parts) > 1 && parts[len(parts)-1] == "id" ||
		slices.ContainsFunc(t.ForeignKeys, func(key catalog.ForeignKey) bool { return slices.Contains(key.Columns, column) })
}

// stamps reports whether a column is named like created_at or last_update, whose values agree in any tables that were filled together.
func stamps(column catalog.Column) bool {
	parts := words(column.Name)
	return len(parts) > 0 && parts[len(parts)-1] == "at" ||
		slices.ContainsFunc(parts, func(w string) bool { return slices.Contains(stampWords, w) })
}

// distinctive reports whether a column is kept back, and has a name that unrelated tables are unlikely to have.
func (s *source) distinctive(column int) bool {
	name := catalog.Fold(s.Columns[column].Name)
	ordinary := len(name) <= 2 || slices.Contains(ordinaryColumns, name) || stamps(s.Columns[column])
	return s.hidden[column] && !ordinary && !s.sorting[column] && !refers(s.Table, column)
}

// customary reports whether several tables that nobody keeps back have a column, as when a framework adds it to all.
func (c Change) customary(column string) bool {
	const several = 2
	count := 0
	for _, t := range c.Former.Tables {
		if t.Unfit == "" && t.Column(column) >= 0 && !KeptBack(c.Former, t) {
			count++
		}
	}
	return count >= several
}

// resembles reports whether a table's name and columns make it a likely copy of the source, whatever its rows are.
func (c Change) resembles(t *catalog.Table, s *source) bool {
	if slices.ContainsFunc(allNames(s.Table), func(name string) bool { return namedAfter(t.Name, name) }) && overlaps(t, s.Table) {
		return true
	}
	shared, distinctive := common(t, s.Table), 0
	for _, column := range shared {
		if s.distinctive(column) && !c.customary(s.Columns[column].Name) {
			distinctive++
		}
	}
	most := func(of *catalog.Table) bool { return len(shared) > 0 && 3*len(shared) >= 2*len(attributes(of)) }
	hidden := slices.ContainsFunc(shared, func(column int) bool { return s.hidden[column] })
	switch {
	case distinctive >= 3, distinctive > 0 && most(t):
		return true
	case !hidden || !most(s.Table) || c.namedAfterAnother(t, s.Table):
		return false
	}
	name := words(t.Name)
	marksCopy := func(w string) bool { return slices.Contains(copyWords, w) }
	return hasWords(name, words(unqualified(s.LastName()))) || slices.ContainsFunc(name, marksCopy)
}

// namedAfterAnother reports whether a table's name says that it is a copy of some other table than the source.
func (c Change) namedAfterAnother(t, source *catalog.Table) bool {
	return slices.ContainsFunc(c.Former.Tables, func(other *catalog.Table) bool {
		return other.ID != t.ID && other.ID != source.ID && namedAfter(t.Name, other.LastName())
	})
}

// mayHoldUnreadRows judges a table with rows when those of the original cannot be compared, as it is gone or closed to us.
func mayHoldUnreadRows(t, original *catalog.Table) bool {
	if original.Unfit != catalog.Gone {
		return Alike(t, original) || len(t.Key) == 0 && len(common(t, original)) > 0
	}
	// CREATE TABLE AS makes no key. A rename that nothing traced keeps the types in their order, and so does INSERT ... SELECT *.
	untraced := original.ObjectID == "" && !original.Captured
	sameShape := leadingTypesAgree(t, original) && (untraced || len(t.Columns) >= len(original.Columns))
	return len(common(t, original)) > 0 || len(t.Key) == 0 || sameShape
}

// mayHoldMovedRows judges a table with rows when the original is empty. That may always have been
// so, and narrow tables have the same types by chance.
func mayHoldMovedRows(t, original *catalog.Table) bool {
	const leastAttributes = 3
	return len(attributes(original)) >= leastAttributes && len(t.Columns) == len(original.Columns) && leadingTypesAgree(t, original)
}

func leadingTypesAgree(a, b *catalog.Table) bool {
	n := min(len(a.Columns), len(b.Columns))
	return slices.EqualFunc(a.Columns[:n], b.Columns[:n], func(x, y catalog.Column) bool { return catalog.SameName(x.Type, y.Type) })
}
