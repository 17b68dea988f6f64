package ddl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// clockFormats says, by a column's type, how it holds a time.
var clockFormats = map[string]string{
	"date": portable.DateFormat, "time without time zone": portable.TimeFormat, "time with time zone": portable.TimeFormat + "+00",
	"timestamp without time zone": portable.TimestampFormat, "timestamp with time zone": portable.InstantFormat,
}

// plainClocks are the formats that every release translates, if the time is in UTC and not shifted.
var plainClocks = map[string]portable.Made{
	portable.DateFormat: portable.Date, portable.TimeFormat: portable.Time,
	portable.TimestampFormat: portable.Timestamp, portable.InstantFormat: portable.Instant,
}

// clockDefault returns none unless the default reads the clock in a way that translates.
func clockDefault(db session, sql sqltoken.Tokens, codec values.Codec) (portable.Default, error) {
	c := portable.ParseClock(sql, readClock)
	if kind, _ := codec.Portable(); c != nil && kind == portable.Integer {
		c = c.Truncated()
	}
	if c == nil {
		return portable.Default{}, nil
	}
	if format, holdsTime := clockFormats[codec.Cast()]; holdsTime && c.Format != "" {
		c.Format = keeping(format, c.Format)
	}
	if c.Local = c.Local && !strings.Contains(c.Format, "+00"); c.Local {
		if err := fixZone(db, c); err != nil {
			return portable.Default{}, err
		}
	}
	if made := plainClocks[c.Format]; made != "" && !c.Local && len(c.Shifts) == 0 {
		return portable.Default{Made: made}, nil
	}
	return portable.Default{Clock: c}, nil
}

// keeping returns a format with zeros for the parts of the time of day that another lacks.
func keeping(format, other string) string {
	for _, part := range []string{"%H", "%M", "%S"} {
		if !strings.Contains(other, part) {
			format = strings.Replace(format, part, "00", 1)
		}
	}
	return format
}

// fixZone puts the offset of the database's time zone in place of local time, if that is the same all year.
func fixZone(db session, c *portable.Clock) error {
	offset, err := db.queryText(`SELECT CASE WHEN min(ahead) = max(ahead) THEN min(ahead)::text ELSE '' END FROM pg_settings,
		generate_series(now(), now() + '1 year', '1 month') moment,
		LATERAL (SELECT extract(epoch FROM timezone(reset_val, moment) - timezone('UTC', moment))::int / 60) zone(ahead)
		WHERE name = 'TimeZone'`)
	minutes, _ := strconv.ParseInt(offset, 10, 64)
	if c.Local = offset == ""; minutes != 0 {
		c.Shifts = slices.Insert(c.Shifts, 0, portable.Shift{Count: minutes, Unit: "minute"})
	}
	return err
}

// readClock reads an expression as the server writes it. A time has the format of its type, and is Local until it is given a zone.
func readClock(sql sqltoken.Tokens) *portable.Clock {
	if at := portable.LastOperator(sql, "+", "-"); at > 0 {
		return shifted(portable.ParseClock(sql[:at], readClock), sql[at].Is("-"), withoutCasts(sql[at+1:]))
	}
	if at := sql.Index("AT"); at < len(sql) {
		return inUTC(portable.ParseClock(sql[:at], readClock), sql.From(at+len("...")))
	}
	if at := sql.Index("::"); at < len(sql) {
		return castClock(portable.ParseClock(sql[:at], readClock), values.For(sql[at+1:].String()))
	}
	inside, rest := sql.Group()
	if len(sql) > 1 && (!sql[1].Is("(") || len(rest) > 0) {
		return nil
	}
	switch name := sql.At(0); {
	case name.Is("now", "clock_timestamp", "statement_timestamp", "transaction_timestamp", "CURRENT_TIMESTAMP"):
		return &portable.Clock{Local: true, Format: portable.InstantFormat}
	case name.Is("LOCALTIMESTAMP"):
		return &portable.Clock{Local: true, Format: portable.TimestampFormat}
	case name.Is("CURRENT_DATE"):
		return &portable.Clock{Local: true, Format: portable.DateFormat}
	case name.Is("CURRENT_TIME", "LOCALTIME"):
		return &portable.Clock{Local: true, Format: portable.TimeFormat}
	case name.Is("floor", "round", "trunc") && len(inside.Split(",")) == 1:
		return portable.ParseClock(inside, readClock).Truncated()
	case name.Is("EXTRACT") && inside.At(0).Is("epoch"):
		return epochOf(portable.ParseClock(inside.From(2), readClock))
	}
	if arguments := inside.Split(","); len(arguments) == 2 {
		return readCall(sql[0], arguments[0], arguments[1])
	}
	return nil
}

func readCall(function sqltoken.Token, first, second sqltoken.Tokens) *portable.Clock {
	if function.Is("to_char") {
		return portable.ParseClock(first, readClock).WithFormat(formatOf(stringOf(second)))
	}
	switch c, word := portable.ParseClock(second, readClock), strings.ToLower(stringOf(first)); {
	case c == nil:
	case function.Is("timezone"):
		return inUTC(c, first)
	case function.Is("date_part") && word == "epoch":
		return epochOf(c)
	case function.Is("date_trunc") && word == "minute":
		return c.WithFormat(keeping(c.Format, "%H%M"))
	case function.Is("date_trunc") && word == "hour":
		return c.WithFormat(keeping(c.Format, "%H"))
	case function.Is("date_trunc") && (word == "second" || strings.HasPrefix(word, "millisecond")):
		return c
	}
	return nil
}

// stringOf returns the text of a constant, or "".
func stringOf(sql sqltoken.Tokens) string {
	if sql = withoutCasts(sql); len(sql) == 1 && sql[0].Kind == sqltoken.String {
		return sql[0].Name()
	}
	return ""
}

func inUTC(c *portable.Clock, zone sqltoken.Tokens) *portable.Clock {
	if c == nil || !strings.HasSuffix(c.Format, "+00:00") || !strings.EqualFold(stringOf(zone), "UTC") {
		return nil
	}
	return &portable.Clock{Shifts: c.Shifts, Format: strings.TrimSuffix(c.Format, "+00:00")}
}

func epochOf(c *portable.Clock) *portable.Clock {
	if c == nil || !strings.HasPrefix(c.Format, portable.TimestampFormat) {
		return nil
	}
	c.Local = c.Local && c.Format != portable.InstantFormat
	return c.AsSeconds(false)
}

func castClock(c *portable.Clock, to values.Codec) *portable.Clock {
	format, holdsTime := clockFormats[to.Cast()]
	switch kind, _ := to.Portable(); {
	case kind == portable.Integer:
		return c.Truncated()
	case c != nil && holdsTime:
		return c.WithFormat(keeping(format, c.Format))
	}
	return c
}

// intervalPart matches one part of an interval as the server writes it.
var intervalPart = regexp.MustCompile(`^ ?([+-]?)(?:(\d+) (year|mon|day)s?|(\d+):(\d\d):(\d\d))`)

// shifted adds an interval, or a number of days, to a time.
func shifted(c *portable.Clock, subtract bool, amount sqltoken.Tokens) *portable.Clock {
	text := stringOf(amount)
	if _, err := strconv.Atoi(text + amount.At(0).Text); err == nil && len(amount) == 1 {
		text = amount[0].Text + " day"
	}
	for c != nil && c.Format != "" {
		m := intervalPart.FindStringSubmatch(text)
		if m == nil {
			break
		}
		for i, unit := range []string{strings.Replace(m[3], "mon", "month", 1), "", "hour", "minute", "second"} {
			count, _ := strconv.ParseInt(m[2+i], 10, 64)
			if subtract != (m[1] == "-") {
				count = -count
			}
			if count != 0 {
				c.Shifts = append(c.Shifts, portable.Shift{Count: count, Unit: unit})
			}
		}
		if text = text[len(m[0]):]; text == "" {
			return c
		}
	}
	return nil
}

// templateParts pairs the parts of a portable format with those of to_char.
var templateParts = [][2]string{{"%Y", "YYYY"}, {"%m", "MM"}, {"%d", "DD"}, {"%H", "HH24"}, {"%M", "MI"}, {"%f", "SS.MS"}, {"%S", "SS"}}

var templatePart = regexp.MustCompile(`^(?:YYYY|MM|DD|HH24|MI|SS\.MS|SS|"[^"%\\]*"|[-:/., _])`)

// formatOf translates a template of to_char, or returns "".
func formatOf(template string) (format string) {
	for template != "" {
		part := templatePart.FindString(template)
		if template = template[len(part):]; part == "" {
			return ""
		}
		if at := slices.IndexFunc(templateParts, func(p [2]string) bool { return p[1] == part }); at >= 0 {
			part = templateParts[at][0]
		}
		format += strings.Trim(part, `"`)
	}
	return format
}

// clockSQL returns a clock as the default of a column, and false if it does not fit the type.
func clockSQL(c portable.Clock, typeName string) (sql string, ok bool) {
	moment := "now() AT TIME ZONE 'UTC'"
	if c.Local {
		moment = "LOCALTIMESTAMP"
	}
	for _, shift := range c.Shifts {
		moment += " + " + sqltoken.QuoteString(shift.String()) + "::interval"
	}
	isText := typeName == "text" || typeName == values.AnyType
	if c.Format != "" {
		template := `"` + c.Format + `"`
		for _, part := range templateParts {
			template = strings.ReplaceAll(template, part[0], `"`+part[1]+`"`)
		}
		sql = "to_char(" + moment + ", " + sqltoken.QuoteString(strings.ReplaceAll(template, `""`, "")) + ")"
		if isText {
			return sql, true
		}
		return sql + "::" + typeName, typeName != "boolean" && typeName != "bytea" && strings.Trim(c.Format, "%YmdHMS") == ""
	}
	if sql = "extract(epoch FROM " + moment + ")"; c.Seconds {
		sql = "floor(" + sql + ")"
	}
	if sql = c.Arithmetic(sql); c.Whole {
		sql = "floor(" + sql + ")"
	}
	return "(" + sql + ")::double precision", typeName != "boolean" && typeName != "bytea"
}
