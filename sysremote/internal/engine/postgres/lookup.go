package postgres

import (
	"fmt"
	"strconv"
)

// scansBeforeLookup is how often a transaction scans a table for the same terms before it indexes the table.
const scansBeforeLookup = 4

// lookups stand in for an index that a table lacks, on its whole value or on a foreign key. Each is a temporary table
// of values and places, which hold for one transaction. It may list too many: the rows are still compared.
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

// lookUp returns the start of a condition that narrows the search for the rows whose terms have the given values, or "".
func (all *lookups) lookUp(main *session, s *tableInfo, by comparison, terms, given []string) (string, error) {
	list := commas(terms)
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
	columns := make([]string, len(terms))
	for i := range columns {
		columns[i] = "v" + strconv.Itoa(i)
	}
	if l.name == "" {
		all.made++
		l.name = "pg_temp." + ourName + "lookup" + strconv.Itoa(all.made)
		selected := "SELECT " + list + ", t.ctid FROM " + s.only + " t"
		l.fill = "INSERT INTO " + l.name + " " + selected
		const create = "CREATE TEMP TABLE %s (%s, place) ON COMMIT DROP AS %s; CREATE INDEX ON %[1]s (%[2]s); ANALYZE %[1]s"
		if err := main.exec(fmt.Sprintf(create, l.name, commas(columns), selected)); err != nil {
			return "", err
		}
	}
	return "t.ctid = ANY (ARRAY(SELECT place FROM " + l.name + " WHERE " + by.equal(columns, given) + ")) AND ", nil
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
