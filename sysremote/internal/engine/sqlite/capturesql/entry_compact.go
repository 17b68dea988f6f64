package capturesql

import (
	"fmt"
	"regexp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

// Most of an update's values are unchanged, and a compact entry does not repeat them. Its new image has the integer 0
// for an unchanged text, which a column with TEXT affinity cannot hold. A long unchanged value is in neither image.
// It stands there as Omitted, and the reader looks it up in a later entry or in the table.

// OmittedLength is the length above which an unchanged value is left out.
const OmittedLength = 2000

// These stand in a compact entry for the values that it does not repeat.
var (
	unchangedText = change.Int(0)
	Omitted       = change.BlobOf("\xd7\x1b\x8e\x42\xf0\x6c\xa9\x35\x0e\xc4\x7d\x93")
)

// shortType matches the declared types whose values are short as a rule. Each column that is tested costs the application time.
var shortType = regexp.MustCompile(
	`(?i)^(\w* ?int\w*|real|float|double.*|bool\w*|date\w*|time\w*|decimal.*|numeric.*|.*\(\s*\d{1,3}\s*\))$`)

// A CompactLayout says how a table's compact entries are written. It depends only on the catalog, which triggers and reader share.
type CompactLayout struct {
	// Texts are the positions of the columns with TEXT affinity, and Long of those whose values may be omitted.
	Texts, Long []int
	// apart is set if the new image starts a row of its own, since two large values may be too much for one row.
	apart bool
}

// CompactLayoutOf returns a table's layout.
func CompactLayoutOf(table *catalog.Table) *CompactLayout {
	l := new(CompactLayout)
	for i, c := range table.Columns {
		if dbschema.AffinityOf(c.Type, false) == dbschema.TextAffinity {
			l.Texts = append(l.Texts, i)
		}
		// A value is looked up by its row's key.
		if len(table.Key) > 0 && !slices.Contains(table.Key, i) && !shortType.MatchString(c.Type) {
			l.Long = append(l.Long, i)
		}
		l.apart = l.apart || dbschema.TypeHas(c.Type)("blob")
	}
	return l
}

// Gap returns how many values lie between two images of that width.
func (l *CompactLayout) Gap(width int) int {
	if !l.apart {
		return 0
	}
	return (Width - width%Width) % Width
}

// compactImages returns the SQL for the values of a compact entry.
func (r *triggerBuilder) compactImages() []string {
	l, old, updated := CompactLayoutOf(r.table), r.image("old"), r.image("new")
	before, after := slices.Clone(old), slices.Clone(updated)
	same := func(i int) string { return old[i] + " = " + updated[i] + " COLLATE BINARY" }
	for _, i := range l.Long {
		when := fmt.Sprintf("length(%s) > %d AND %s", old[i], OmittedLength, same(i))
		for _, k := range r.table.Key {
			when += " AND " + same(k)
		}
		before[i], after[i] = caseSQL(when, Omitted, old[i]), caseSQL(when, Omitted, updated[i])
	}
	for _, i := range l.Texts {
		after[i] = caseSQL(same(i), unchangedText, updated[i])
	}
	return slices.Concat(before, slices.Repeat([]string{"NULL"}, l.Gap(len(old))), after)
}

func caseSQL(when string, then change.Value, otherwise string) string {
	return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", when, then, otherwise)
}
