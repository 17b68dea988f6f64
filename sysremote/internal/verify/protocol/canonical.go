package protocol

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/spelling"
)

// ChooseComparison chooses how a column's values are compared, given its type at both sites.
// The remote converts what it is sent to its own type, so that type decides.
func ChooseComparison(consolidated, remote Column) engine.Form {
	if consolidated.Type == remote.Type && consolidated.Form == remote.Form {
		return engine.AsGiven
	}
	if remote.Form != engine.AsText {
		return remote.Form
	}
	// A text column holds numbers as they were printed, so they are compared by value.
	switch consolidated.Form {
	case engine.AsGiven, engine.AsNumber, engine.AsDouble, engine.AsSingle, engine.AsBoolean:
		return engine.AsNumber
	}
	return engine.AsGiven
}

// canonical maps all the spellings that a column would store as one value, such as 5, 5.0 and "5e0", to the same result.
func canonical(form engine.Form, v change.Value) change.Value {
	switch {
	case form == engine.AsGiven:
		return v
	case form == engine.AsUnknown:
		return change.NullValue()
	case v.Kind() == change.Null || v.Kind() == change.Blob:
		return v
	case form == engine.AsNumber && v.Kind() == change.Integer:
		return v
	}
	text := textOf(v)
	switch form {
	case engine.AsPadded:
		return change.String(strings.TrimRight(text, " "))
	case engine.AsBlob:
		return change.BlobOf(text)
	case engine.AsNumber:
		return canonicalNumber(text)
	case engine.AsDouble:
		return canonicalReal(text, 64)
	case engine.AsSingle:
		return canonicalReal(text, 32)
	case engine.AsBoolean:
		return canonicalBoolean(text)
	case engine.AsTime:
		return change.String(canonicalTime(text))
	case engine.AsUUID:
		return change.String(strings.ToLower(uuidPunctuation.Replace(text)))
	case engine.AsDuration:
		if length, ok := spelling.Microseconds(v); ok {
			return change.Int(length)
		}
	case engine.AsJSON:
		return change.String(canonicalJSON(text))
	}
	return change.String(text)
}

var uuidPunctuation = strings.NewReplacer("-", "", "{", "", "}", "")

// textOf prints a number as a text column would store it.
func textOf(v change.Value) string {
	switch {
	case v.Kind() == change.Text:
		return v.Bytes()
	case v.Kind() == change.Integer:
		return v.String()
	case v.Float() == math.Trunc(v.Float()) && !math.IsInf(v.Float(), 0):
		return strconv.FormatFloat(v.Float(), 'f', -1, 64) + ".0"
	}
	return strconv.FormatFloat(v.Float(), 'f', -1, 64)
}

// decimalPattern captures a minus sign, the whole part, the fraction and the exponent.
var decimalPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,6}))?$`)
})

// canonicalNumber gives an integer if the number is one, and else its digits and exponent.
func canonicalNumber(text string) change.Value {
	m := decimalPattern().FindStringSubmatch(strings.TrimSpace(text))
	if m == nil || m[2]+m[3] == "" {
		if v := canonicalReal(text, 64); v.Kind() == change.Text || math.IsInf(v.Float(), 0) {
			return v
		}
		return change.String(text)
	}
	sign, fraction, all := m[1], m[3], m[2]+m[3]
	significant := strings.TrimRight(all, "0")
	exponent, _ := strconv.Atoi(m[4])
	exponent += len(all) - len(significant) - len(fraction)
	digits := strings.TrimLeft(significant, "0")
	if digits == "" {
		return change.Int(0)
	}
	if exponent >= 0 && exponent < 19 {
		if n, err := strconv.ParseInt(sign+digits+strings.Repeat("0", exponent), 10, 64); err == nil {
			return change.Int(n)
		}
	}
	return change.String(sign + digits + "e" + strconv.Itoa(exponent))
}

func canonicalReal(text string, bits int) change.Value {
	f, err := strconv.ParseFloat(strings.TrimSpace(text), bits)
	switch {
	case text == "-Zero" || err == nil && f == 0:
		return change.Float(0)
	case err != nil:
		return change.String(text)
	case math.IsNaN(f):
		return change.String("NaN")
	}
	return change.Float(f)
}

func canonicalBoolean(text string) change.Value {
	switch strings.ToLower(text) {
	case "t", "true":
		return change.Int(1)
	case "f", "false":
		return change.Int(0)
	}
	return canonicalNumber(text)
}

var timePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^` +
		`(?:(\d{4,7})-(\d\d)-(\d\d)[ T]?)?` + // 1 to 3: year, month, day
		`(?:(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d*))?)?)?` + // 4 to 7: hour, minute, second, fraction
		` ?(?:Z|UTC|([+-])(\d\d?):?(\d\d)?:?(\d\d)?)?` + // 8 to 11: the zone's sign, hours, minutes, seconds
		`( BC)?$`)
})

// canonicalTime spells a date, a time or a timestamp in UTC.
func canonicalTime(text string) string {
	m := timePattern().FindStringSubmatch(text)
	if m == nil || m[1]+m[4] == "" {
		return strings.ToLower(text)
	}
	part := func(i int) int {
		n, _ := strconv.Atoi(m[i])
		return n
	}
	year, zone := part(1), part(9)*3600+part(10)*60+part(11)
	if m[8] == "-" {
		zone = -zone
	}
	if m[12] != "" {
		year = 1 - year
	}
	at := time.Date(year, time.Month(part(2)), part(3), part(4), part(5), part(6)-zone, 0, time.UTC)
	return at.Format(time.DateTime) + "." + strings.TrimRight(m[7], "0")
}

// canonicalJSON sorts the members of objects, and spells strings and numbers in one way.
func canonicalJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return text
	}
	encoded, err := json.Marshal(canonicalJSONNumbers(document))
	if err != nil {
		return text
	}
	return string(encoded)
}

func canonicalJSONNumbers(document any) any {
	switch d := document.(type) {
	case json.Number:
		return json.Number(textOf(canonicalNumber(string(d))))
	case []any:
		for i := range d {
			d[i] = canonicalJSONNumbers(d[i])
		}
	case map[string]any:
		for name := range d {
			d[name] = canonicalJSONNumbers(d[name])
		}
	}
	return document
}
