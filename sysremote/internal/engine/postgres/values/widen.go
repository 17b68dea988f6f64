package values

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// Widens reports whether every value of one type is, as it stands, a value of another. Types are as format_type spells them.
func Widens(from, to string) bool {
	if element, isArray := strings.CutSuffix(from, "[]"); isArray && strings.HasSuffix(to, "[]") {
		return Widens(element, strings.TrimSuffix(to, "[]"))
	}
	a, b := For(from), For(to)
	wholeA, decimalsA, isNumber := a.digits()
	wholeB, decimalsB, both := b.digits()
	switch {
	case from == to, b.cast == "text":
		return true
	case isNumber && both:
		return wholeA <= wholeB && decimalsA <= decimalsB
	case b.cast == "double precision":
		return a.cast == "real" || isNumber && wholeA+decimalsA <= realDigits
	case b.cast == "character varying" && (a.cast == "text" || a.cast == "bpchar"), a.cast == b.cast:
		return sizeOf(from) <= sizeOf(to)
	}
	return slices.Contains([]string{"json jsonb", "date timestamp without time zone"}, a.cast+" "+b.cast)
}

// digits returns how many an exact number may have before and after the point.
func (c Codec) digits() (whole, decimals float64, isNumber bool) {
	switch t := c.converter.(type) {
	case integer:
		return math.Log10(float64(t.most)), 0, true
	case numeric:
		return float64(t.precision - t.scale), float64(t.scale), true
	case unconstrainedNumeric:
		return math.Inf(1), math.Inf(1), true
	}
	return 0, 0, false
}

// sizeOf returns a type's length or precision, which has no limit unless it is declared.
func sizeOf(declared string) int {
	if m := modifiers.FindStringSubmatch(declared); m != nil {
		if n, err := strconv.Atoi(m[2]); err == nil {
			return n
		}
	}
	return math.MaxInt
}
