package values

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// microseconds is the finest precision of a time, in decimals of a second.
const microseconds = 6

// A zonedTimestamp is a timestamp with time zone. It travels with the zone's minutes, which SQLite's date functions need.
type zonedTimestamp struct{ text }

func (zonedTimestamp) read(text []byte) change.Value {
	if bytes.HasSuffix(text, []byte("+00")) {
		return change.String(string(text) + ":00")
	}
	return change.String(string(text))
}

// A dateTime says which parts a type of dates and times keeps. Only ISO 8601 is taken: the
// server would also read 'now' and '01/02/03', and drop the parts that the type lacks.
type dateTime struct {
	date, time, zone bool
	decimals         int
}

var errNotISO = errors.New("it is not written as in 2024-02-29 13:05:06")

func (m dateTime) check(s string) error {
	c := cursor(s)
	if m.date {
		if strings.EqualFold(strings.TrimPrefix(s, "-"), "infinity") {
			return nil
		}
		c = cursor(strings.TrimSuffix(s, " BC"))
		if !c.digits(4, 7) || !c.skip("-") || !c.digits(2, 2) || !c.skip("-") || !c.digits(2, 2) {
			return errNotISO
		}
		if c == "" {
			return nil
		}
		if !c.skip(" ") && !c.skip("T") {
			return errNotISO
		}
	}
	clock := c
	if err := m.checkClock(&c); err != nil {
		return err
	}
	if !m.time && strings.Trim(string(clock[:len(clock)-len(c)]), "0:.") != "" {
		return errors.New("it has a time of day")
	}
	return m.checkZone(c)
}

func (m dateTime) checkClock(c *cursor) error {
	if !c.digits(1, 2) || !c.skip(":") || !c.digits(2, 2) {
		return errNotISO
	}
	if !c.skip(":") {
		return nil
	}
	if c.skip("60") {
		return errors.New("it is a leap second")
	}
	if !c.digits(2, 2) {
		return errNotISO
	}
	if c.skip(".") {
		if m.time && secondDecimals(string(*c)) > m.decimals {
			return errRoundedSeconds(m.decimals)
		}
		c.digits(1, len(*c))
	}
	return nil
}

func (m dateTime) checkZone(c cursor) error {
	if c == "" {
		return nil
	}
	c.skip(" ")
	offset := (c.skip("+") || c.skip("-")) && c != "" && strings.Trim(string(c), "0123456789:") == ""
	switch {
	case !offset && c != "Z" && c != "UTC":
		return errNotISO
	case !m.zone:
		return errors.New("it has a time zone")
	}
	return nil
}

func errRoundedSeconds(decimals int) error {
	return fmt.Errorf("its seconds would be rounded to %d decimals", decimals)
}

// A cursor is the text that is still to be read.
type cursor string

func (c *cursor) skip(prefix string) bool {
	rest, ok := strings.CutPrefix(string(*c), prefix)
	*c = cursor(rest)
	return ok
}

func (c *cursor) digits(least, most int) bool {
	n := countDigits(string(*c))
	*c = (*c)[n:]
	return least <= n && n <= most
}

// An interval keeps the units down to its finest, which is a position in intervalUnits.
type interval struct{ finest, decimals int }

var intervalUnits = []string{"year", "month", "day", "hour", "minute", "second"}

const hours, seconds = 3, 5

// intervalOf takes the words that follow "interval" in a type's name.
func intervalOf(fields string, decimals int) interval {
	words := append([]string{"second"}, strings.Fields(fields)...)
	return interval{finest: slices.Index(intervalUnits, words[len(words)-1]), decimals: decimals}
}

// check lets an unrestricted interval be written in any way that the server reads, since it then
// rounds only fractions. One that drops units must be written as the server writes it.
func (t interval) check(s string) error {
	for rest, found := s, true; found; {
		if _, rest, found = strings.Cut(rest, "."); found && decimals(rest) > 0 {
			unit := strings.ToLower(strings.TrimSpace(rest[countDigits(rest):]))
			if unit != "" && unit[0] != 's' {
				return errors.New("it has a fraction of a unit other than seconds")
			}
			if t.finest < seconds || secondDecimals(rest) > t.decimals {
				return errRoundedSeconds(t.decimals)
			}
		}
	}
	if t.finest == seconds {
		return nil
	}
	return t.checkUnits(strings.Fields(s))
}

func (t interval) checkUnits(words []string) error {
	dropped := fmt.Errorf("it has, or may have, a part finer than a %s", intervalUnits[t.finest])
	for _, word := range words {
		if clock := strings.Split(word, ":"); len(clock) > 1 {
			if strings.Trim(strings.Join(clock[min(max(t.finest-hours+1, 0), len(clock)):], ""), "+-0.") != "" {
				return dropped
			}
		} else if strings.Trim(word, "+-0123456789") != "" {
			unit := slices.IndexFunc(intervalUnits, func(unit string) bool { return strings.HasPrefix(word, unit[:3]) })
			if unit < 0 || unit > t.finest {
				return dropped
			}
		}
	}
	return nil
}
