package values

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// A decimal is digits × 10^exponent. The digits neither start nor end with 0, so == compares numbers.
type decimal struct {
	negative bool
	digits   string
	exponent int
}

// maxExponent is a little above what numeric holds, and keeps a short text from growing without end.
const maxExponent = 1 << 18

// decimalOf reads a real as the shortest digits that give it: 0.1, not 0.1000000000000000055.
func decimalOf(v change.Value) (decimal, error) {
	switch v.Kind() {
	case change.Integer:
		return parseDecimal(strconv.FormatInt(v.Int(), 10))
	case change.Real:
		if math.IsInf(v.Float(), 0) {
			return decimal{}, errRange
		}
		return parseDecimal(strconv.FormatFloat(v.Float(), 'e', -1, 64))
	case change.Text:
		return parseDecimal(v.Bytes())
	}
	return decimal{}, errBlob
}

func parseDecimal(s string) (d decimal, err error) {
	if s, d.negative = strings.CutPrefix(s, "-"); !d.negative {
		s = strings.TrimPrefix(s, "+")
	}
	if at := strings.IndexAny(s, "eE"); at >= 0 {
		if d.exponent, err = strconv.Atoi(s[at+1:]); err != nil {
			return d, errNotNumber
		}
		s = s[:at]
	}
	whole, fraction, _ := strings.Cut(s, ".")
	all := whole + fraction
	if all == "" || countDigits(all) < len(all) {
		return d, errNotNumber
	}
	if d.exponent > maxExponent || d.exponent < -maxExponent {
		return d, errRange
	}
	significant := strings.TrimRight(all, "0")
	d.exponent += len(all) - len(significant) - len(fraction)
	if d.digits = strings.TrimLeft(significant, "0"); d.digits == "" {
		return decimal{}, nil
	}
	return d, nil
}

// countDigits returns how many digits s starts with.
func countDigits(s string) int {
	n := 0
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// append writes d without an exponent.
func (d decimal) append(dst []byte) []byte {
	if d.negative {
		dst = append(dst, '-')
	}
	switch point := len(d.digits) + d.exponent; {
	case d.digits == "":
		return append(dst, '0')
	case d.exponent >= 0:
		return append(append(dst, d.digits...), strings.Repeat("0", d.exponent)...)
	case point > 0:
		return append(append(append(dst, d.digits[:point]...), '.'), d.digits[point:]...)
	default:
		return append(append(append(dst, "0."...), strings.Repeat("0", -point)...), d.digits...)
	}
}

func (d decimal) integer() (int64, error) {
	if d.exponent < 0 {
		return 0, errors.New("it is not a whole number")
	}
	n, err := strconv.ParseInt(string(d.append(nil)), 10, 64)
	if err != nil {
		return 0, errRange
	}
	return n, nil
}
