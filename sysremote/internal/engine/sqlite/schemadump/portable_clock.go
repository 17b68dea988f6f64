package schemadump

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

const (
	secondsPerDay = 24 * 60 * 60
	// julianEpoch is the Julian day at the start of 1970.
	julianEpoch = 2440587.5
)

var clockFormats = map[string]string{
	"date": portable.DateFormat, "time": portable.TimeFormat, "datetime": portable.TimestampFormat,
	"current_date": portable.DateFormat, "current_time": portable.TimeFormat, "current_timestamp": portable.TimestampFormat,
}

var longFormats = strings.NewReplacer("%F", portable.DateFormat, "%T", portable.TimeFormat, "%R", "%H:%M")

// readClock returns what a call of a date function gives, or nil if that is not the present time in a form that translates.
func readClock(sql syntax.Tokens) *portable.Clock {
	name := catalog.Fold(sql.At(0).Text)
	if len(sql) == 1 && strings.HasPrefix(name, "current_") {
		return new(portable.Clock).WithFormat(clockFormats[name])
	}
	if at := sql.Index("|"); sql.At(at+1).Is("|") && len(sql) == at+3 && sql[at+2].Kind == sqltoken.String {
		if c := portable.ParseClock(sql[:at], readClock); c != nil && c.Format != "" && !strings.Contains(sql[at+2].Text, "%") {
			return c.WithFormat(c.Format + sql[at+2].Name())
		}
	}
	inside, rest := sql.Group()
	if !sql.At(1).Is("(") || len(rest) > 0 {
		return nil
	}
	arguments := inside.Split(",")
	switch as := inside.Index("AS"); {
	case name == "cast" && dbschema.AffinityOf(inside.From(as+1).String(), false) == dbschema.IntegerAffinity,
		name == "round" && len(arguments) == 1:
		return portable.ParseClock(inside[:as], readClock).Truncated()
	case name == "strftime" && len(arguments) > 0 && len(arguments[0]) == 1:
		c, fraction := readMoment(arguments[1:])
		if format := arguments[0][0].Name(); format != "%s" {
			return c.WithFormat(longFormats.Replace(format))
		}
		return c.AsSeconds(!fraction)
	}
	c, fraction := readMoment(arguments)
	switch {
	case c == nil:
		return nil
	case name == "unixepoch":
		return c.AsSeconds(!fraction)
	case name == "julianday":
		c.Scale, c.Offset = 1.0/secondsPerDay, julianEpoch
		return c
	case fraction:
		return c.WithFormat(strings.Replace(clockFormats[name], "%S", "%f", 1))
	}
	return c.WithFormat(clockFormats[name])
}

// readMoment reads a date function's time and modifiers, and whether those ask for the fraction of the second.
func readMoment(arguments []syntax.Tokens) (c *portable.Clock, fraction bool) {
	c = new(portable.Clock)
	for i, argument := range arguments {
		word := catalog.Fold(argument[0].Name())
		shift, isShift := portable.ParseShift(word)
		switch {
		case len(argument) != 1:
			return nil, false
		case word == "subsec", word == "subsecond":
			fraction = true
		case i == 0 && (word == "now" || argument[0].Is("CURRENT_TIMESTAMP")):
		case i > 0 && word == "localtime":
			c.Local = true
		case i > 0 && isShift:
			c.Shifts = append(c.Shifts, shift)
		default:
			return nil, false
		}
	}
	return c, fraction
}

// clockSQL uses only what old versions of SQLite have too.
func clockSQL(c portable.Clock) string {
	moment := "'now'"
	if c.Local {
		moment += ", 'localtime'"
	}
	for _, shift := range c.Shifts {
		moment += ", " + syntax.Text(shift.String())
	}
	if c.Format != "" {
		return "strftime(" + syntax.Text(c.Format) + ", " + moment + ")"
	}
	seconds := "CAST(strftime('%s', " + moment + ") AS INTEGER)"
	if !c.Seconds {
		seconds = "(" + seconds + " + substr(strftime('%f', " + moment + "), 3))"
	}
	if c.Whole {
		return "CAST(" + c.Arithmetic(seconds) + " AS INTEGER)"
	}
	return c.Arithmetic(seconds)
}
