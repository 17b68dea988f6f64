package values

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.org/dbremote/sysremote/internal/change"
)

// A text travels as the server writes it.
type text struct{ check check }

func (text) read(text []byte) change.Value { return change.String(string(text)) }

func (t text) write(dst []byte, v change.Value) ([]byte, error) {
	s, err := textOf(v)
	if err == nil && t.check != nil {
		err = t.check(s)
	}
	if err != nil {
		return nil, err
	}
	return append(dst, s...), nil
}

func textOf(v change.Value) (string, error) {
	switch v.Kind() {
	case change.Integer:
		return strconv.FormatInt(v.Int(), 10), nil
	case change.Real:
		return string(appendNumber(nil, v)), nil
	case change.Text:
		return v.Bytes(), checkStorable(v.Bytes())
	}
	return "", errBlob
}

// checkStorable says why PostgreSQL can hold s in no text column, if it cannot.
func checkStorable(s string) error {
	if strings.IndexByte(s, 0) >= 0 {
		return errNUL
	}
	if !utf8.ValidString(s) {
		return errEncoding
	}
	return nil
}

var (
	errNUL      = errors.New("it has a NUL character")
	errEncoding = errors.New("it is not valid UTF-8")
)

// atMostCharacters counts trailing spaces too, which the server would drop.
func atMostCharacters(n int) func(string) error {
	return func(s string) error {
		if len(s) > n && utf8.RuneCountInString(s) > n {
			return fmt.Errorf("it is longer than %d characters", n)
		}
		return nil
	}
}

func atMostBytes(n int) func(string) error {
	return func(s string) error {
		if len(s) > n {
			return fmt.Errorf("it is longer than %d bytes", n)
		}
		return nil
	}
}

var octalByte = regexp.MustCompile(`^\\[0-3][0-7][0-7]$`)

func oneByte(s string) error {
	if len(s) > 1 && !octalByte.MatchString(s) {
		return errors.New("it is longer than one byte")
	}
	return nil
}

func wholeCents(s string) error {
	if _, fraction, _ := strings.Cut(s, "."); decimals(fraction) > 2 {
		if d, err := decimalAt(change.String(s), 2); err != nil || d.exponent < -2 {
			return errors.New("it would be rounded to 2 decimals")
		}
	}
	return checkGrouping(s)
}

// decimals counts the digits that s starts with, less the zeros that they end with.
func decimals(s string) int { return len(strings.TrimRight(s[:countDigits(s)], "0")) }

type bytea struct{}

func (bytea) read(text []byte) change.Value {
	raw, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil {
		return change.String(string(text))
	}
	return change.Borrow(raw)
}

func (bytea) write(dst []byte, v change.Value) ([]byte, error) {
	if v.Kind() != change.Blob && v.Kind() != change.Text {
		return nil, errors.New("it is a number")
	}
	return hex.AppendEncode(append(dst, `\x`...), []byte(v.Bytes())), nil
}
