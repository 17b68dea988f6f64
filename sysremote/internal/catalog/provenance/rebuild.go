package provenance

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

var (
	// passingWords mark a table of a rebuild by themselves, as in _knex_temp_alter123.
	passingWords = strings.Fields("tmp temp backup bak")
	// rebuildWords do so beside the name of the original, as in customer_new_3f2a, or with next to nothing else.
	rebuildWords = strings.Fields("new old orig original copy bkp rebuild migration")
)

// WorkingName reports whether a name is one that a rebuild of the original gives to a table for a moment.
func WorkingName(name, original string) bool {
	all, own := words(unqualified(name)), words(unqualified(original))
	related := hasWords(all, own)
	others := slices.DeleteFunc(all, func(w string) bool { return slices.Contains(own, w) })
	related = related || !slices.ContainsFunc(others, func(w string) bool { return len(w) > 1 && w != "table" && !marksVersion(w) })
	return catalog.SameName(name, "a"+original) || slices.ContainsFunc(others, func(w string) bool {
		return slices.Contains(passingWords, w) || related && slices.Contains(rebuildWords, w)
	})
}

// WorkingCopy reports whether a table's name and columns are those of a copy that is made to rebuild the original.
func WorkingCopy(t, original *catalog.Table) bool {
	return WorkingName(t.Name, original.Name) && (Alike(t, original) || namedAfter(t.Name, original.Name) && overlaps(t, original))
}
