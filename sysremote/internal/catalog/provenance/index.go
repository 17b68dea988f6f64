package provenance

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A Sampler is the part of a [Database] that reads rows.
type Sampler interface {
	Sample(t *catalog.Table, keys []string, limit int) (rows [][]string, readable bool, err error)
}

// shortestIndexedText is the least that a value must measure for its occurrence in a full-text table to mean anything.
const shortestIndexedText = 4

// FindIndexed notes, for each virtual table, the tables of which it looks like an index. No trigger
// tells where an application gets the rows that it writes there, so this goes by names and values.
func FindIndexed(c *catalog.Catalog, db Sampler) error {
	for _, t := range c.Tables {
		if !t.Virtual || t.Unfit != "" {
			continue
		}
		entries, _, err := db.Sample(t, nil, candidateRows)
		if err != nil {
			return err
		}
		for _, other := range c.Tables {
			if other.Virtual || other.Unfit == catalog.Gone || slices.Contains(t.Indexed, other.ID) {
				continue
			}
			indexed := len(common(t, other)) > 0 || hasWords(words(t.Name), words(other.Name))
			if !indexed && len(entries) > 0 {
				if indexed, err = holdsValuesOf(entries, other, db); err != nil {
					return err
				}
			}
			if indexed {
				t.Indexed = append(t.Indexed, other.ID)
			}
		}
	}
	return nil
}

// holdsValuesOf reports whether a virtual table's entries, which start with their rowids, have
// text of a table's rows. Entries of numbers alone, as in an R-tree, must all have the keys of its rows.
func holdsValuesOf(entries [][]string, t *catalog.Table, db Sampler) (bool, error) {
	isText := func(value string) bool {
		_, err := strconv.ParseFloat(value, 64)
		return err != nil && len(value) >= shortestIndexedText
	}
	var keys, texts []string
	for _, entry := range entries {
		keys, texts = append(keys, entry[0]), append(texts, slices.DeleteFunc(slices.Clone(entry), func(v string) bool { return !isText(v) })...)
	}
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	var rows [][]string
	if t.AutoKey {
		var err error
		if rows, _, err = db.Sample(t, keys, len(keys)); err != nil || texts == nil {
			return len(rows) == len(keys), err
		}
	}
	ends, _, err := db.Sample(t, nil, candidateRows)
	all := strings.Join(texts, "\x00")
	occurs := func(v string) bool { return isText(v) && strings.Contains(all, v) }
	return slices.ContainsFunc(slices.Concat(append(rows, ends...)...), occurs), err
}
