package portable

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A Clock is a default that gives the present time, as text or as a number.
type Clock struct {
	// Local is set if the time is the site's own, and not UTC.
	Local bool `json:"local,omitempty"`
	// Shifts are added to it in order.
	Shifts []Shift `json:"shifts,omitempty"`
	// Format is that of SQLite's strftime, with %Y, %m, %d, %H, %M, %S and %f only. Without one, the result is a number.
	Format string `json:"format,omitempty"`
	// The number is the seconds since 1970, times Scale, plus Offset. Seconds cuts off the fraction before that, and Whole after it.
	Scale   float64 `json:"scale,omitempty"`
	Offset  float64 `json:"offset,omitempty"`
	Seconds bool    `json:"seconds,omitempty"`
	Whole   bool    `json:"whole,omitempty"`
}

// A Shift moves a time. Its unit is one of year, month, day, hour, minute and second.
type Shift struct {
	Count int64  `json:"count"`
	Unit  string `json:"unit"`
}

// The usual formats.
const (
	DateFormat      = "%Y-%m-%d"
	TimeFormat      = "%H:%M:%S"
	TimestampFormat = DateFormat + " " + TimeFormat
	InstantFormat   = TimestampFormat + "+00:00"
)

// String returns the shift as both engines read it, as in "+7 day".
func (s Shift) String() string {
	if s.Count < 0 {
		return strconv.FormatInt(s.Count, 10) + " " + s.Unit
	}
	return "+" + strconv.FormatInt(s.Count, 10) + " " + s.Unit
}

var shiftPattern = regexp.MustCompile(`^([+-]?\d{1,9}) +(year|month|day|hour|minute|second)s?$`)

// ParseShift reads what [Shift.String] writes, also with the unit in the plural.
func ParseShift(text string) (Shift, bool) {
	m := shiftPattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return Shift{}, false
	}
	count, err := strconv.ParseInt(m[1], 10, 64)
	return Shift{Count: count, Unit: m[2]}, err == nil
}

var formatPattern = regexp.MustCompile(`^(%[YmdHMSf]|[^%"\\])+$`)

// WithFormat returns the clock as text, or nil if c is nil or the format has a part that not every engine knows.
func (c *Clock) WithFormat(format string) *Clock {
	if c == nil || !formatPattern.MatchString(format) {
		return nil
	}
	return &Clock{Local: c.Local, Shifts: c.Shifts, Format: format}
}

// AsSeconds returns the clock as the seconds since 1970, or nil if c is nil.
func (c *Clock) AsSeconds(whole bool) *Clock {
	if c == nil {
		return nil
	}
	return &Clock{Local: c.Local, Shifts: c.Shifts, Scale: 1, Seconds: whole}
}

// Truncated returns a number without its fraction, or nil if c is nil or text.
func (c *Clock) Truncated() *Clock {
	if c == nil || c.Format != "" {
		return nil
	}
	whole := *c
	if c.Scale == 1 && c.Offset == 0 {
		whole.Seconds = true
	} else {
		whole.Whole = true
	}
	return &whole
}

// Arithmetic returns a number's SQL, given that of its seconds.
func (c *Clock) Arithmetic(seconds string) string {
	if c.Scale != 1 {
		seconds += " * " + strconv.FormatFloat(c.Scale, 'f', -1, 64)
	}
	if c.Offset != 0 {
		seconds += " + " + strconv.FormatFloat(c.Offset, 'f', -1, 64)
	}
	return seconds
}

// ParseClock reads sums and products of a clock with constants, and leaves all else to read. It returns nil if sql is no clock.
func ParseClock(sql sqltoken.Tokens, read func(sqltoken.Tokens) *Clock) *Clock {
	if inside, rest := sql.Group(); sql.At(0).Is("(") && len(rest) == 0 {
		return ParseClock(inside, read)
	}
	for _, operators := range [][]string{{"+", "-"}, {"*", "/"}} {
		at := LastOperator(sql, operators...)
		if at < 0 {
			continue
		}
		left, operator, right := sql[:at], sql[at], sql[at+1:]
		if _, constant := numberOf(left); constant && operator.Is("+", "*") {
			left, right = right, left
		}
		if n, constant := numberOf(right); constant {
			if c := ParseClock(left, read); c != nil && c.Format == "" {
				return c.combined(operator.Text, n, !strings.Contains(right.String(), "."))
			}
		}
		break
	}
	return read(sql)
}

func (c Clock) combined(operator string, n float64, isInteger bool) *Clock {
	switch {
	case c.Whole || n == 0:
		return nil
	case operator == "+":
		c.Offset += n
	case operator == "-":
		c.Offset -= n
	case operator == "*":
		// To undo the division in a Julian day must give a round factor again.
		c.Scale, _ = strconv.ParseFloat(strconv.FormatFloat(c.Scale*n, 'g', 15, 64), 64)
		c.Offset *= n
	default:
		c.Scale, c.Offset, c.Whole = c.Scale/n, c.Offset/n, c.Seconds && isInteger
	}
	return &c
}

// LastOperator returns where one of the operators last stands between two operands and outside parentheses, or -1.
func LastOperator(sql sqltoken.Tokens, operators ...string) int {
	depth := 0
	for i, t := range slices.Backward(sql) {
		if depth += t.Nesting(); depth == 0 && i > 0 && t.Is(operators...) && sql[i-1].EndsOperand() {
			return i
		}
	}
	return -1
}

// numberOf reads a constant, with any parentheses and cast.
func numberOf(sql sqltoken.Tokens) (float64, bool) {
	if LastOperator(sql, "+", "-", "*", "/") >= 0 {
		return 0, false
	}
	sql = sql[:sql.Index("::")]
	if inside, rest := sql.Group(); sql.At(0).Is("(") && len(rest) == 0 {
		return numberOf(inside)
	}
	n, err := strconv.ParseFloat(sql.At(0).Text, 64)
	return n, err == nil && len(sql) == 1 && sql[0].Kind == sqltoken.Number
}
