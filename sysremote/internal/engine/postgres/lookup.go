package postgres

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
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
	// from is the table, and columns are the lookup's own for the terms.
	from    string
	columns []string
	// fill adds rows of the table to it, and numbers them after its first parameter. All so far have a number below next.
	fill string
	next int64
	// starts says, by the digest of a whole value, where its entries start whose rows may still be there.
	starts map[[sha256.Size]byte]*lookupStart
}

// A lookupStart saves passing over all the equal rows that have been written, for each next one.
type lookupStart struct {
	number   string
	searches int
}

const (
	// searchesPerStart is how often a value is searched for before its start is moved on.
	searchesPerStart = 32
	maxStarts        = 1 << 14
	// firstAdded is above the number of any row that a lookup is made with.
	firstAdded = 1 << 48
)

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

// on counts a search of a table by some terms, and returns the lookup for them, or nil if there is none yet.
func (all *lookups) on(main *session, s *tableInfo, terms []string) (*lookup, error) {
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
		return nil, nil
	} else if l.name != "" {
		return l, nil
	}
	for i := range terms {
		l.columns = append(l.columns, "v"+strconv.Itoa(i))
	}
	all.made++
	l.name, l.from, l.next = "pg_temp."+ourName+"lookup"+strconv.Itoa(all.made), s.only, firstAdded
	l.starts = map[[sha256.Size]byte]*lookupStart{}
	selected := func(after string) string {
		return "SELECT " + list + ", t.ctid, " + after + "::bigint + row_number() OVER () FROM " + s.only + " t"
	}
	l.fill = "INSERT INTO " + l.name + " " + selected("$1")
	const create = "CREATE TEMP TABLE %s (%s, place, number) ON COMMIT DROP AS %s; CREATE INDEX ON %[1]s (%[2]s, number); ANALYZE %[1]s"
	if err := main.exec(fmt.Sprintf(create, l.name, commas(l.columns), selected("0"))); err != nil {
		return nil, err
	}
	return l, nil
}

// narrow returns the start of a condition that narrows the search for the rows whose terms have the given values.
func (l *lookup) narrow(by comparison, given []string) string {
	return "t.ctid = ANY (ARRAY(SELECT place FROM " + l.name + " WHERE " + by.equal(l.columns, given) + ")) AND "
}

// narrowToOne is narrow for any one row with a whole value. hash is that of the value, and equal is true of such a row.
func (l *lookup) narrowToOne(main *session, d *params, value change.Row, hash, equal string) (string, error) {
	name := sha256.Sum256(value.Append(nil))
	start := l.starts[name]
	if start == nil {
		if len(l.starts) == maxStarts {
			clear(l.starts)
		}
		start = &lookupStart{number: "0"}
		l.starts[name] = start
	}
	first := fmt.Sprintf(` FROM %s l WHERE l.v0 = %s AND l.number >= %s::bigint
		AND (SELECT true FROM %s t WHERE t.ctid = l.place AND %s LIMIT 1) ORDER BY l.number LIMIT 1`,
		l.name, hash, d.text([]byte(start.number)), l.from, equal)
	if start.searches++; start.searches%searchesPerStart == 0 {
		found, err := d.run(main, "SELECT l.number"+first)
		switch {
		case ignoreConstraintError(err) != nil:
			return "", err
		case len(found) > 0:
			start.number = string(found[0][0])
		default:
			start.number = strconv.FormatInt(l.next, 10)
		}
	}
	return "t.ctid = ANY (ARRAY(SELECT l.place" + first + ")) AND ", nil
}

// addRows adds rows that have just been written to their table's lookups.
func (all *lookups) addRows(main *session, s *tableInfo, places ...string) error {
	for _, l := range all.tables[s.name] {
		if l.name == "" {
			continue
		}
		list := "{" + commas(mapped(places, strconv.Quote)) + "}"
		results, err := main.run(sqlOf(l.fill+" WHERE t.ctid = ANY ($2::tid[])", strconv.FormatInt(l.next, 10), list))
		if err != nil {
			return err
		}
		l.next += results[0].CommandTag.RowsAffected() + 1
	}
	return nil
}
