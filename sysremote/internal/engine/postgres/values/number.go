package values

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

type boolean struct{}

func (boolean) read(text []byte) change.Value { return change.Bool(len(text) > 0 && text[0] == 't') }

func (boolean) write(dst []byte, v change.Value) ([]byte, error) {
	word := ""
	if v.Kind() == change.Text {
		word = strings.ToLower(v.Bytes())
	}
	switch {
	case v == change.Int(1), v == change.Float(1), word == "1", word == "t", word == "true":
		return append(dst, 't'), nil
	case v == change.Int(0), v == change.Float(0), word == "0", word == "f", word == "false":
		return append(dst, 'f'), nil
	}
	return nil, errors.New("it is none of 1, 0, 'true' and 'false'")
}

type integer struct{ least, most int64 }

func (integer) read(text []byte) change.Value {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return change.String(string(text))
	}
	return change.Int(n)
}

func (t integer) write(dst []byte, v change.Value) ([]byte, error) {
	n := v.Int()
	if v.Kind() != change.Integer {
		d, err := decimalAt(v, 0)
		if err != nil {
			return nil, err
		}
		if n, err = d.integer(); err != nil {
			return nil, err
		}
	}
	if n < t.least || n > t.most {
		return nil, errRange
	}
	return strconv.AppendInt(dst, n, 10), nil
}

// SQLite turns NaN into NULL, and in a REAL column -0 into 0, so these two travel as text that it cannot take for a number.
const (
	notANumber   = "NaN"
	negativeZero = "-Zero"
)

type float struct{ bits int }

func (t float) read(text []byte) change.Value {
	f, err := strconv.ParseFloat(string(text), t.bits)
	switch {
	case err != nil || math.IsNaN(f):
		return change.String(string(text))
	case f == 0 && math.Signbit(f):
		return change.String(negativeZero)
	}
	return change.Float(t.shortest(f))
}

// shortest returns the 64-bit number with the digits that the type shows for f: 0.1, not 0.10000000149.
func (t float) shortest(f float64) float64 {
	if t.bits == 32 {
		var buffer [32]byte
		f, _ = strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], f, 'g', -1, 32)), 64)
	}
	return f
}

func (t float) write(dst []byte, v change.Value) ([]byte, error) {
	if v == change.String(negativeZero) {
		return append(dst, "-0"...), nil
	}
	if word, ok := nonFinite(v); ok {
		return append(dst, word...), nil
	}
	f := v.Float()
	if v.Kind() != change.Real || t.shortest(f) != f {
		var err error
		if f, err = t.nearest(v); err != nil {
			return nil, err
		}
	}
	return strconv.AppendFloat(dst, f, 'g', -1, t.bits), nil
}

// nearest returns the type's number for v, if that agrees with v in every digit that was written and is no noise.
func (t float) nearest(v change.Value) (float64, error) {
	written, err := decimalOf(v)
	if err != nil {
		return 0, err
	}
	text := string(written.append(nil))
	if v.Kind() == change.Text {
		text = v.Bytes() // It may be -0.
	}
	f, err := strconv.ParseFloat(text, t.bits)
	if err != nil {
		return 0, errRange
	}
	for _, precision := range []int{-1, len(written.digits) - 1} {
		if kept, _ := parseDecimal(strconv.FormatFloat(f, 'e', precision, t.bits)); kept == written {
			return f, nil
		}
	}
	if written.isNoiseOf(t.shortest(f)) {
		return f, nil
	}
	return 0, errors.New("it has more digits than the type holds")
}

// nonFinite returns the server's word for NaN or an infinity.
func nonFinite(v change.Value) (string, bool) {
	word := ""
	if v.Kind() == change.Text && len(v.Bytes()) <= len("+infinity") {
		word = strings.ToLower(v.Bytes())
	}
	switch {
	case word == "nan", v.Kind() == change.Real && math.IsNaN(v.Float()):
		return notANumber, true
	case word == "inf", word == "infinity", word == "+infinity", v == change.Float(math.Inf(1)):
		return "Infinity", true
	case word == "-inf", word == "-infinity", v == change.Float(math.Inf(-1)):
		return "-Infinity", true
	}
	return "", false
}
