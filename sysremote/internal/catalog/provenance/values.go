package provenance

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// These bound the time and memory that screening takes, however large the tables are.
const (
	// candidateRows are read from each end of a new table.
	candidateRows = 200
	// valueBudget is shared between the kept-back tables, each of which gets at least leastBudget.
	valueBudget = 100_000
	leastBudget = 2_000
	// pairedRows and pairedColumns limit the comparison of whole rows.
	pairedRows    = 50
	pairedColumns = 8
)

// evidence is how far the values of one column show that they were copied.
type evidence int

const (
	none evidence = iota
	// weak evidence is what tables may share by chance, such as a status. It counts if the table has nothing of its own.
	weak
	strong
)

// An index holds the values that were read from a source.
type index struct {
	*source
	// key is the position of the column by which rows are paired.
	key   int
	byKey map[string][]string
	// counts says for each column how many rows have a value.
	counts []map[string]int
	rows   int
	// partial is set if the table has more rows than were read.
	partial bool
}

// valuesFor returns the source's values, with the rows whose keys the candidate has. It returns nil if they cannot be read.
func (s *source) valuesFor(t candidate, db Database) (*index, error) {
	if !s.read && s.Unfit != catalog.Gone && len(s.Columns) > 0 {
		limit := max(s.budget/len(s.Columns), 1)
		rows, readable, err := db.Sample(s.Table, nil, limit)
		if s.read = true; err != nil || !readable {
			return nil, err
		}
		s.values = newIndex(s, len(rows) >= limit)
		s.values.add(rows)
	}
	if s.values == nil || !s.values.partial || len(s.Key) == 0 {
		return s.values, nil
	}
	column, keys := max(t.Column(s.Columns[s.Key[0]].Name), 0), []string{}
	for _, row := range t.rows {
		if row[column] != "" {
			keys = append(keys, row[column])
		}
	}
	if len(keys) == 0 {
		return s.values, nil
	}
	rows, _, err := db.Sample(s.Table, keys, len(keys))
	s.values.add(rows)
	return s.values, err
}

func newIndex(s *source, partial bool) *index {
	x := &index{source: s, byKey: map[string][]string{}, partial: partial}
	if len(s.Key) > 0 {
		x.key = s.Key[0]
	}
	for range s.Columns {
		x.counts = append(x.counts, map[string]int{})
	}
	return x
}

func (x *index) add(rows [][]string) {
	for _, row := range rows {
		row = normalized(row)
		if slices.Equal(x.byKey[row[x.key]], row) && len(x.Key) > 0 {
			continue // It was read before.
		}
		x.byKey[row[x.key]] = row
		x.rows++
		for i, v := range row {
			x.counts[i][v]++
		}
	}
}

var (
	decimal  = regexp.MustCompile(`^-?\d+\.\d+$`)
	dateLike = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|\d\d:\d\d)`)
)

// normalized spells values so that a change of type or of letter case does not hide them.
func normalized(row []string) []string {
	out := make([]string, len(row))
	for i, v := range row {
		if v = strings.ToLower(strings.TrimSpace(v)); strings.HasSuffix(v, "0") && decimal.MatchString(v) {
			v = strings.TrimSuffix(strings.TrimRight(v, "0"), ".")
		}
		out[i] = v
	}
	return out
}

// blank values are in every table.
func blank(v string) bool {
	return slices.Contains([]string{"", "0", "1", "true", "false", "[]", "{}"}, v)
}

// telling reports whether a value is unlikely to be in the source by chance.
func (x *index) telling(v string) bool {
	if number, err := strconv.ParseFloat(v, 64); err == nil {
		// Among many rows any small number is found, and every table has the same years.
		year := number >= 1900 && number <= 2100
		return !year && math.Abs(number) >= max(1000, 20*float64(x.rows))
	}
	return len(v) >= 3 && !blank(v) && !dateLike.MatchString(v)
}

// copiedTo reports whether a table's values show that it has some of the source's that are kept back.
func (x *index) copiedTo(t candidate) bool {
	rows := make([][]string, len(t.rows))
	for i, row := range t.rows {
		rows[i] = normalized(row)
	}
	best, original := x.compareRows(t.Table, rows), false
	for column := range t.Columns {
		values := distinct(rows, column)
		if !refers(t.Table, column) {
			best = max(best, x.compareColumn(values))
		}
		// A copy may be given new keys and time stamps.
		if !slices.Contains(t.Key, column) && !stamps(t.Columns[column]) && len(values) > 0 && !slices.ContainsFunc(values, x.has) {
			original = true
		}
	}
	return best == strong || best == weak && !original
}

// distinct returns a column's values that are not blank. A row that was stored as JSON or as a record counts as its fields.
func distinct(rows [][]string, column int) (values []string) {
	for _, row := range rows {
		if v := row[column]; v != "" && strings.ContainsRune("{[(", rune(v[0])) {
			for _, field := range strings.FieldsFunc(v, func(r rune) bool { return strings.ContainsRune(`{}[]()",:`, r) }) {
				values = append(values, strings.TrimSpace(field))
			}
		}
		values = append(values, row[column])
	}
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), blank)
}

func (x *index) has(v string) bool {
	return slices.ContainsFunc(x.counts, func(counts map[string]int) bool { return counts[v] > 0 })
}

// own reports whether a column's values are kept back, and are the source's rather than another table's or the clock's.
func (x *index) own(column int) bool {
	return x.hidden[column] && !refers(x.Table, column) && !stamps(x.Columns[column])
}

// manyValues in common are no chance, whatever else the two columns hold.
const manyValues = 10

// compareColumn looks for the values of one column, under any name, in each of the source's.
func (x *index) compareColumn(values []string) (best evidence) {
	values = slices.DeleteFunc(slices.Clone(values), func(v string) bool { return !x.telling(v) })
	for column, counts := range x.counts {
		if !x.own(column) {
			continue
		}
		found, rare := 0, 0
		for _, v := range values {
			if _, err := strconv.ParseInt(v, 10, 64); counts[v] == 0 || err == nil && slices.Contains(x.Key, column) {
				continue // All tables count their ids alike.
			}
			if found++; counts[v] <= max(1, x.rows/manyValues) && !strings.Contains(catalog.Fold(x.Columns[column].Default), v) {
				rare++
			}
		}
		enough := func(n int) bool { return n > 0 && (n >= manyValues || 2*n >= min(len(values), len(counts))) }
		switch {
		case enough(rare) && !x.sorting[column]:
			return strong
		case enough(found):
			best = weak
		}
	}
	return best
}

// compareRows pairs rows by the source's key, which the table may have in any column, and looks for other columns that agree.
// That finds copies of values which tell nothing by themselves, such as small numbers and dates.
func (x *index) compareRows(t *catalog.Table, rows [][]string) (best evidence) {
	tried := 0
	for key := range t.Columns {
		var paired [][]string
		for _, row := range rows {
			if row[key] != "" && x.byKey[row[key]] != nil && len(paired) < pairedRows {
				paired = append(paired, row)
			}
		}
		if len(paired) == 0 || tried >= pairedColumns && !catalog.SameName(t.Columns[key].Name, x.Columns[x.key].Name) {
			continue
		}
		tried++
		for column := range t.Columns {
			for there := range x.Columns {
				if column != key && there != x.key && x.own(there) {
					best = max(best, x.agreement(paired, key, column, there))
				}
			}
		}
	}
	return best
}

// agreement compares one column of paired rows with one of the source's. A few may have been changed since they were copied.
func (x *index) agreement(paired [][]string, key, column, there int) evidence {
	var agreed []string
	differing := 0
	for _, row := range paired {
		switch v := row[column]; {
		case v != x.byKey[row[key]][there]:
			if differing++; 5*differing > len(paired) {
				return none
			}
		case !blank(v) && v != row[key] && !slices.Contains(agreed, v):
			agreed = append(agreed, v)
		}
	}
	switch {
	case len(agreed) == 0:
		return none
	case len(agreed) == 1 || x.sorting[there]:
		return weak
	}
	return strong
}
