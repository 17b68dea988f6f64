package sqlite

import (
	"fmt"
	"regexp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// Most of an update's values are unchanged, and a compact entry does not repeat them. Its new image has the integer 0
// for an unchanged text, which a column with TEXT affinity cannot hold. An unchanged value that is longer than
// omittedLength is in neither image. It stands there as omitted, and the reader looks it up (see [valueFinder]).
const omittedLength = 2000

var (
	unchangedText = change.Int(0)
	omitted       = change.BlobOf("\xd7\x1b\x8e\x42\xf0\x6c\xa9\x35\x0e\xc4\x7d\x93")
)

// shortType matches the declared types whose values are short as a rule. Each column that is tested costs the application time.
var shortType = regexp.MustCompile(`(?i)^(\w* ?int\w*|real|float|double.*|bool\w*|date\w*|time\w*|decimal.*|numeric.*|.*\(\s*\d{1,3}\s*\))$`)

// A compactLayout says how a table's compact entries are written. It depends only on the catalog, which triggers and reader share.
type compactLayout struct {
	// texts are the positions of the columns with TEXT affinity, and long of those whose values may be omitted.
	texts, long []int
	// apart is set if the new image starts a row of its own, since two large values may be too much for one row.
	apart bool
}

func compactLayoutOf(table *catalog.Table) *compactLayout {
	l := new(compactLayout)
	for i, c := range table.Columns {
		if affinityOf(c.Type, false) == textAffinity {
			l.texts = append(l.texts, i)
		}
		// A value is looked up by its row's key.
		if len(table.Key) > 0 && !slices.Contains(table.Key, i) && !shortType.MatchString(c.Type) {
			l.long = append(l.long, i)
		}
		l.apart = l.apart || typeHas(c.Type)("blob")
	}
	return l
}

// gap returns how many values lie between two images of that width.
func (l *compactLayout) gap(width int) int {
	if !l.apart {
		return 0
	}
	return (captureWidth - width%captureWidth) % captureWidth
}

// compactImages returns the SQL for the values of a compact entry.
func (r *triggerBuilder) compactImages() []string {
	l, old, updated := compactLayoutOf(r.table), r.image("old"), r.image("new")
	before, after := slices.Clone(old), slices.Clone(updated)
	same := func(i int) string { return old[i] + " = " + updated[i] + " COLLATE BINARY" }
	for _, i := range l.long {
		when := fmt.Sprintf("length(%s) > %d AND %s", old[i], omittedLength, same(i))
		for _, k := range r.table.Key {
			when += " AND " + same(k)
		}
		before[i], after[i] = caseSQL(when, omitted, old[i]), caseSQL(when, omitted, updated[i])
	}
	for _, i := range l.texts {
		after[i] = caseSQL(same(i), unchangedText, updated[i])
	}
	return slices.Concat(before, slices.Repeat([]string{"NULL"}, l.gap(len(old))), after)
}

func caseSQL(when string, then change.Value, otherwise string) string {
	return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", when, then, otherwise)
}

// expand fills in a compact entry's unchanged texts, and notes whether it has omitted values.
func (l *compactLayout) expand(e *entry) {
	for _, i := range l.texts {
		if v := &e.new[i]; v.Kind() == change.Integer {
			*v = e.old[i]
		}
	}
	for _, i := range l.long {
		e.omits = e.omits || e.omitted(i)
	}
}

func (e *entry) omitted(position int) bool {
	return e.old[position].Kind() == change.Blob && e.old[position] == omitted && e.new[position] == omitted
}
