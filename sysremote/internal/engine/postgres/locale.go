package postgres

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// Values are read and written in UTC and the C locale, so that their text is the same at every site. Defaults, checks and
// triggers must see what the application does. So a statement that writes its tables runs with the database's own
// settings, and the values that those would affect go in and out through two functions that have ours.

// A locale says how the database's own settings differ from [values.SessionSettings].
type locale struct {
	settings []string
	// moneyDecimals is how many of the digits that money stores are decimals.
	moneyDecimals int
}

var utcNames = []string{"UTC", "Etc/UTC", "GMT", "Etc/GMT"}

// readLocale comes before the session has our settings.
func (s *session) readLocale() error {
	s.locale = locale{moneyDecimals: values.UsualMoneyDecimals}
	if !slices.Contains(utcNames, s.conn.PgConn().ParameterStatus("TimeZone")) {
		s.locale.settings = []string{"TimeZone"}
	}
	if !strings.HasPrefix(s.conn.PgConn().ParameterStatus("DateStyle"), "ISO") {
		s.locale.settings = append(s.locale.settings, "DateStyle")
	}
	rows, err := s.unprepared("SELECT (-1234.5)::money::text = '-$1,234.50', scale(0::money::numeric)")
	if constraintErrorOf(err) != nil {
		return nil //nolint:nilerr // The encoding lacks the currency's sign, so the application cannot use money either.
	} else if err != nil || string(rows[0][0]) == sqlTrue {
		return err
	}
	s.locale.settings = append(s.locale.settings, "lc_monetary")
	s.locale.moneyDecimals, err = strconv.Atoi(string(rows[0][1]))
	return err
}

// enter and leave return the statements that stand around others, which are to run with the database's own settings.
func (l locale) enter() []string {
	return mapped(l.settings, func(name string) string { return "SET LOCAL " + name + " TO DEFAULT" })
}

func (l locale) leave() []string {
	return mapped(l.settings, func(name string) string { return "SET LOCAL " + name + " TO '" + values.SessionSettings[name] + "'" })
}

func (l locale) around(st statement) []statement {
	return slices.Concat(plainStatements(l.enter()), []statement{st}, plainStatements(l.leave()))
}

// zoneOnly leaves money and dates as they travel.
func (l locale) zoneOnly() locale {
	l.settings = slices.DeleteFunc(slices.Clone(l.settings), func(name string) bool { return name != "TimeZone" })
	return l
}

// inLocale runs steps with the database's own settings. If they fail, a rollback must follow.
func (s *session) inLocale(steps func() error) error { return s.within(s.locale, steps) }

func (s *session) within(l locale, steps func() error) error {
	if len(l.settings) == 0 {
		return steps()
	}
	if err := s.exec(strings.Join(l.enter(), "; ")); err != nil {
		return err
	}
	if err := steps(); err != nil {
		return err
	}
	return s.exec(strings.Join(l.leave(), "; "))
}

const (
	valueFunction = "pg_temp." + ourName + "_value"
	textFunction  = "pg_temp." + ourName + "_text"
)

// createConverters must not be called within a savepoint, whose rollback would take the functions along.
func (t *transactions) createConverters(l layout) error {
	if len(l.converted) == 0 {
		return nil
	}
	return t.needConverters()
}

func (t *transactions) needConverters() error {
	if t.hasConverters {
		return nil
	}
	settings := strings.ReplaceAll(strings.Join(t.db.main.locale.leave(), " "), "SET LOCAL", "SET")
	err := t.db.main.exec(`CREATE OR REPLACE FUNCTION ` + valueFunction + `(given text, type anyelement, OUT value anyelement)
		LANGUAGE plpgsql STABLE ` + settings + ` AS 'BEGIN value := given; END';
		CREATE OR REPLACE FUNCTION ` + textFunction + `(value anyelement) RETURNS text
		LANGUAGE plpgsql STABLE STRICT ` + settings + ` AS 'BEGIN RETURN pg_catalog.concat(value); END'`)
	t.hasConverters = err == nil
	return err
}

// holdersSQL gives the positions of those of some types that are, or are made of, one of some others.
const holdersSQL = `WITH RECURSIVE used(place, type) AS (
		SELECT place - 1, to_regtype(name)::oid FROM unnest($1::text[]) WITH ORDINALITY given(name, place)
		UNION SELECT place, inner_type FROM used JOIN pg_type t ON t.oid = type, ` + innerTypesSQL + `)
	SELECT DISTINCT place FROM used WHERE type = ANY ($2::text[]::regtype[]::oid[]) ORDER BY 1`

// holders returns the positions of the columns that can hold a value of one of some types.
func (in inspector) holders(columns []catalog.Column, types ...string) ([]int, error) {
	found, err := in.on.queryArrays(holdersSQL, mapped(columns, func(c catalog.Column) string { return c.Type }), types)
	return mapped(found, func(row []string) int { return int(number(row[0])) }), err
}

// affectedTypes are those whose text a setting changes.
var affectedTypes = map[string][]string{
	"TimeZone": {"timestamptz", "timetz"}, "DateStyle": {"date", "timestamp", "timestamptz"}, "lc_monetary": {"money"},
}

// layoutInLocale returns the layout for statements that run with the database's own settings.
func (in inspector) layoutInLocale(l layout) (_ layout, err error) {
	if len(in.on.locale.settings) > 0 {
		types := mapped(in.on.locale.settings, func(name string) []string { return affectedTypes[name] })
		l.converted, err = in.holders(l.table.Columns, slices.Concat(types...)...)
	}
	return l, err
}

// typed gives some text of a column's its type.
func (l layout) typed(column int, text string) string {
	if slices.Contains(l.converted, column) {
		return valueFunction + "(" + text + ", NULL::" + l.codecs[column].Cast() + ")"
	}
	return text + "::" + l.codecs[column].Cast()
}
