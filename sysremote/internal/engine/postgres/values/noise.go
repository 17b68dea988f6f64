package values

import (
	"math"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// A real that arithmetic has left beside its mark has at least noisyDigits digits, where one that was typed has few.
// No real has more than mostRealDigits.
const (
	noisyDigits    = 13
	mostRealDigits = 17
)

// decimalAt is decimalOf for a type that keeps so many decimals. It takes 3.3000000000000003, which is 1.1 + 2.2, for 3.3.
func decimalAt(v change.Value, scale int) (decimal, error) {
	d, err := decimalOf(v)
	if err != nil || -d.exponent <= max(scale, 0) {
		return d, err
	}
	f, noisy := d.noisy()
	rounded := strconv.FormatFloat(f, 'f', max(scale, 0), 64)
	mark, _ := strconv.ParseFloat(rounded, 64)
	// A difference has the noise of the larger numbers that it was taken of.
	if noisy && math.Abs(f-mark) <= max(1e-15*math.Abs(f), min(1e-7, 1e-5*math.Pow10(-scale))) {
		return parseDecimal(rounded)
	}
	return d, nil
}

// noisy returns d as a real, and whether it may be the result of arithmetic on reals.
func (d decimal) noisy() (float64, bool) {
	if len(d.digits) < noisyDigits || len(d.digits) > mostRealDigits {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(d.append(nil)), 64)
	return f, err == nil
}

// isNoiseOf reports whether d is a number with a fraction that differs from mark only by noise.
func (d decimal) isNoiseOf(mark float64) bool {
	f, noisy := d.noisy()
	return noisy && d.exponent < 0 && math.Abs(f-mark) <= 1e-12*math.Abs(f)
}

// secondDecimals is decimals for the fraction of a second, once that is rounded to microseconds.
func secondDecimals(s string) int {
	if countDigits(s) <= microseconds {
		return decimals(s)
	}
	if s[microseconds] >= '5' {
		return len(strings.TrimRight(s[:microseconds], "9"))
	}
	return decimals(s[:microseconds])
}
