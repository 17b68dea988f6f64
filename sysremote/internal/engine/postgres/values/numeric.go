package values

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// A real, and an integer, holds every number of up to so many digits exactly.
const (
	realDigits    = 15
	integerDigits = 18
)

func (c *Codec) setNumeric(size []int) {
	if len(size) == 0 {
		c.converter, c.portable = unconstrainedNumeric{}, portable.Any
		return
	}
	t := numeric{precision: size[0]}
	if len(size) > 1 {
		t.scale = size[1]
	}
	fitsInteger := t.scale <= 0 && t.precision-t.scale <= integerDigits
	fitsReal := t.scale > 0 && max(t.precision, t.scale) <= realDigits
	t.asNumber = fitsInteger || fitsReal
	if c.converter = t; t.asNumber {
		c.portable, c.size = portable.Number, size
	}
}

// A numeric has a declared precision and scale. It travels as a number if all its values can.
type numeric struct {
	precision, scale int
	asNumber         bool
}

func (t numeric) read(text []byte) change.Value {
	if !t.asNumber {
		return change.String(string(text))
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(bytes.TrimRight(fraction, "0")) == 0 {
		return integer{}.read(whole)
	}
	return float{64}.read(text)
}

func (t numeric) write(dst []byte, v change.Value) ([]byte, error) {
	if word, _ := nonFinite(v); word == notANumber {
		return append(dst, word...), nil
	}
	d, err := decimalAt(v, t.scale)
	switch {
	case err != nil:
		return nil, err
	case d.digits == "":
	case -d.exponent > t.scale:
		return nil, fmt.Errorf("it would be rounded to %d decimals", t.scale)
	case len(d.digits)+d.exponent > t.precision-t.scale:
		return nil, errRange
	}
	return d.append(dst), nil
}

// An unconstrainedNumeric has no declared scale, so each value has its own: 1.50 is not written as 1.5.
// A value travels as a number if that is written the same, and else as text.
type unconstrainedNumeric struct{}

func (unconstrainedNumeric) read(text []byte) change.Value {
	if v, ok := readNumber(string(text)); ok {
		return v
	}
	return change.String(string(text))
}

func (unconstrainedNumeric) write(dst []byte, v change.Value) ([]byte, error) {
	if word, ok := nonFinite(v); ok {
		return append(dst, word...), nil
	}
	if v.Kind() == change.Integer || v.Kind() == change.Real {
		return appendNumber(dst, v), nil
	}
	if _, err := decimalOf(v); err != nil {
		return nil, err
	}
	return append(dst, v.Bytes()...), nil
}

// appendNumber writes an integer or a real so that readNumber tells which it was.
func appendNumber(dst []byte, v change.Value) []byte {
	if v.Kind() == change.Integer {
		return strconv.AppendInt(dst, v.Int(), 10)
	}
	if word, ok := nonFinite(v); ok {
		return append(dst, word...)
	}
	dst = strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
	if v.Float() == math.Trunc(v.Float()) {
		dst = append(dst, ".0"...)
	}
	return dst
}

// readNumber returns the number that appendNumber writes exactly as s, if there is one.
func readNumber(s string) (change.Value, bool) {
	if s == "" || s[0] != '-' && s[0] != 'I' && countDigits(s[:1]) == 0 {
		return change.Value{}, false
	}
	var v change.Value
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		v = change.Int(n)
	} else if f, err := strconv.ParseFloat(s, 64); err == nil {
		v = change.Float(f)
	} else {
		return v, false
	}
	var buffer [32]byte
	return v, string(appendNumber(buffer[:0], v)) == s
}
