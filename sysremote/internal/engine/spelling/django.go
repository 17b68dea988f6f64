package spelling

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

var errTooManyDigits = errors.New("it has more digits than SQLite keeps in a Django decimal; " +
	"round it to 15, or extract the remote after ALTER REMOTE ... SPELLING POSTGRES")

// ToDjango returns a value as Django stores it in SQLite. It fails if that would lose digits.
func ToDjango(m catalog.Meaning, v change.Value) (change.Value, error) {
	if v.Kind() != change.Text {
		return v, nil
	}
	if microseconds, ok := asMicroseconds(m, v); ok {
		return change.Int(microseconds), nil
	}
	scale, isDecimal := m.Scale()
	if !isDecimal {
		return change.String(exchange(m, v.Bytes())), nil
	}
	exact, isNumber := withScale(v.Bytes(), scale)
	if !isNumber {
		return v, nil
	}
	whole, fraction, _ := strings.Cut(exact, ".")
	if n, err := strconv.ParseInt(whole, 10, 64); err == nil && strings.Trim(fraction, "0") == "" {
		return change.Int(n), nil
	}
	if f, err := strconv.ParseFloat(exact, 64); err == nil && FromDjango(m, change.Float(f)).Bytes() == exact {
		return change.Float(f), nil
	}
	return v, errTooManyDigits
}

func asMicroseconds(m catalog.Meaning, v change.Value) (int64, bool) {
	if m != catalog.Interval {
		return 0, false
	}
	return Microseconds(v)
}

// FromDjango undoes [ToDjango].
func FromDjango(m catalog.Meaning, v change.Value) change.Value {
	switch kind := v.Kind(); {
	case kind == change.Text:
		return change.String(exchange(m, v.Bytes()))
	case kind == change.Integer && m == catalog.Interval:
		return change.String(intervalOf(v.Int()))
	case kind == change.Real && m == catalog.Interval && -1<<62 < v.Float() && v.Float() < 1<<62:
		return change.String(intervalOf(int64(v.Float())))
	case kind == change.Integer, kind == change.Real:
		if scale, isDecimal := m.Scale(); isDecimal {
			return decimalOf(v, scale)
		}
	}
	return v
}

// decimalOf reads a real that has too many decimals as Django does, to 15 digits.
func decimalOf(number change.Value, scale int) change.Value {
	text, fits := withScale(number.String(), scale)
	if !fits {
		text, fits = withScale(strconv.FormatFloat(number.Float(), 'e', 14, 64), scale)
	}
	if !fits {
		return number
	}
	return change.String(text)
}

var clockPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d)(\.\d{1,6})?(\+00:00)?$`)
})

// exchange gives Django's text for PostgreSQL's, and PostgreSQL's for Django's. So no two stored values travel as
// one, and a row that was written in the other spelling is put right when the consolidated site restates it.
func exchange(m catalog.Meaning, text string) string {
	if decimals, isMoney := m.MoneyDecimals(); isMoney {
		return exchangeMoney(text, decimals)
	}
	switch m {
	case catalog.UUID:
		if isBareUUID(text) {
			return dashed(text)
		} else if bare := strings.ReplaceAll(text, "-", ""); isBareUUID(bare) && dashed(bare) == text {
			return bare
		}
	case catalog.TimeOfDay, catalog.Timestamp, catalog.Instant:
		part := clockPattern().FindStringSubmatch(text)
		if part == nil {
			break
		}
		// Django writes six decimals or none, and PostgreSQL as few as it can.
		django, postgres := part[1], part[1]
		if fraction := strings.TrimRight(part[2], ".0"); fraction != "" {
			django, postgres = django+(fraction + "00000")[:1+6], postgres+fraction
		}
		if m == catalog.Instant {
			postgres += utc
		}
		switch text {
		case django:
			return postgres
		case postgres:
			return django
		}
	}
	return text
}
