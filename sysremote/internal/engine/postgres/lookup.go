package postgres

import (
	"fmt"
	"strconv"
)

// scansBeforeLookup is how often a transaction scans a table for a whole value before it indexes the table.
const scansBeforeLookup = 4

// lookups stand in for the index that a table without a key lacks. Each is a temporary table of
// digests and places, which hold for one transaction. It may list too many: the rows are still compared.
type lookups struct {
	tables map[string]map[string]*lookup
	made   int
}

type lookup struct {
	// name is empty until it is made.
	name  string
	scans int
	// fill adds rows of the table to it.
	fill string
}

func (all *lookups) forget() { all.tables = nil }

// has reports whether rows written to a table must be added to a lookup.
func (all *lookups) has(s *tableInfo) bool {
	for _, known := range all.tables[s.name] {
		if known.name != "" {
			return true
		}
	}
	return false
}

// lookUp returns the start of a condition that narrows the search for a row's text, or "".
func (all *lookups) lookUp(main *session, s *tableInfo, columns []int, text string) (string, error) {
	list := s.list("t.", columns)
	if all.tables == nil {
		all.tables = map[string]map[string]*lookup{}
	}
	if all.tables[s.name] == nil {
		all.tables[s.name] = map[string]*lookup{}
	}
	l := all.tables[s.name][list]
	if l == nil {
		l = new(lookup)
		all.tables[s.name][list] = l
	}
	if l.scans++; l.scans <= scansBeforeLookup {
		return "", nil
	}
	if l.name == "" {
		all.made++
		l.name = "pg_temp." + ourName + "lookup" + strconv.Itoa(all.made)
		l.fill = fmt.Sprintf("INSERT INTO %s SELECT hashtextextended(%s, 0), t.ctid FROM %s t", l.name, rowText(list), s.only)
		const create = "CREATE TABLE %s (digest bigint, place tid) ON COMMIT DROP; %s; CREATE INDEX ON %[1]s (digest)"
		if err := main.exec(fmt.Sprintf(create, l.name, l.fill)); err != nil {
			return "", err
		}
	}
	return "t.ctid = ANY (ARRAY(SELECT place FROM " + l.name + " WHERE digest = hashtextextended(" + text + ", 0))) AND ", nil
}

// addRow adds a row that has just been written to its table's lookups.
func (all *lookups) addRow(main *session, s *tableInfo, place []byte) error {
	for _, l := range all.tables[s.name] {
		if l.name != "" {
			if _, err := main.value(l.fill+" WHERE t.ctid = $1", string(place)); err != nil {
				return err
			}
		}
	}
	return nil
}
