// Package spelling translates between values as they travel, in PostgreSQL's text, and as a database stores
// them that has no types for uuids, times, intervals and long decimals.
//
// Three things make them differ. A site may have Django's spelling (django.go). Money is stored as its amount (money.go).
// And a key that the application has written in its own way is kept so, in the rows that refer to it too (table.go).
package spelling

import (
	"fmt"
	"math/big"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// usual returns a value as PostgreSQL would write it back. One that it cannot read is returned as it is.
func usual(m catalog.Meaning, v change.Value) change.Value {
	if v.Kind() != change.Text {
		return v
	}
	text, ok := v.Bytes(), false
	switch m {
	case catalog.UUID:
		if text = strings.ToLower(uuidPunctuation.Replace(text)); isBareUUID(text) {
			text, ok = dashed(text), true
		}
	case catalog.MACAddress:
		address, err := net.ParseMAC(text)
		text, ok = address.String(), err == nil && len(address) == 6
	case catalog.Date, catalog.TimeOfDay, catalog.Timestamp, catalog.Instant:
		text, ok = usualTime(m, text)
	default:
		if scale, isDecimal := m.Scale(); isDecimal {
			text, ok = withScale(text, scale)
		}
	}
	if !ok {
		return v
	}
	return change.String(text)
}

var uuidPunctuation = strings.NewReplacer("-", "", "{", "", "}", "")

func isBareUUID(s string) bool { return len(s) == 32 && strings.Trim(s, "0123456789abcdef") == "" }

func dashed(s string) string {
	return s[:8] + "-" + s[8:12] + "-" + s[12:16] + "-" + s[16:20] + "-" + s[20:]
}

var decimalPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[+-]?\d*\.?\d+([eE][+-]?\d{1,3})?$`)
})

// withScale writes a number with so many decimals, and reports false if that would round it.
func withScale(number string, scale int) (string, bool) {
	if !decimalPattern().MatchString(number) {
		return "", false
	}
	exact, _ := new(big.Rat).SetString(number)
	needed, _ := exact.FloatPrec()
	return exact.FloatString(scale), needed <= scale
}

var timePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(\d{4}-\d\d-\d\d)[ T]?)?` + // 1: the date
		`(?:(\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)?` + // 2 and 3: hours and minutes, seconds
		`( ?(?:Z|UTC|([+-]\d\d):?(\d\d)?))?$`) // 4 to 6: the zone, its hours and its minutes
})

const timestampLayout = "2006-01-02 15:04:05.999999"

func usualTime(m catalog.Meaning, text string) (string, bool) {
	part := timePattern().FindStringSubmatch(text)
	if part == nil || (part[1] == "") != (m == catalog.TimeOfDay) || part[1]+part[2] == "" || part[4] != "" && m != catalog.Instant {
		return "", false
	}
	for i, missing := range []string{1: "2000-01-01", 2: "00:00", 3: ":00", 5: "+00", 6: "00"} {
		if part[i] == "" {
			part[i] = missing
		}
	}
	at, err := time.Parse("2006-01-02 15:04:05-0700", part[1]+" "+part[2]+part[3]+part[5]+part[6])
	if err != nil {
		return "", false
	}
	text = at.Round(time.Microsecond).UTC().Format(timestampLayout)
	date, clock, _ := strings.Cut(text, " ")
	switch m {
	case catalog.Date:
		return date, clock == "00:00:00"
	case catalog.TimeOfDay:
		return clock, date == part[1]
	case catalog.Instant:
		return text + utc, true
	}
	return text, true
}

const utc = "+00:00"

const microsecondsPerDay = int64(24 * time.Hour / time.Microsecond)

var intervalPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([+-]?\d+) years? ?)?(?:([+-]?\d+) mons? ?)?(?:([+-]?\d+) days? ?)?` +
		`(?:([+-]?)(\d+):(\d\d):(\d\d)(?:\.(\d{1,6}))?)?$`)
})

// Microseconds returns the length of an interval as PostgreSQL writes it. A month has 30 days and a year 365, as in Python's drivers.
func Microseconds(interval change.Value) (int64, bool) {
	part := intervalPattern().FindStringSubmatch(interval.Bytes())
	if interval.Kind() != change.Text || part == nil || part[0] == "" {
		return 0, false
	}
	part[8] = (part[8] + "000000")[:6]
	total := new(big.Int)
	for i, unit := range []int64{1: 365 * microsecondsPerDay, 30 * microsecondsPerDay, microsecondsPerDay, 5: 3600e6, 60e6, 1e6, 1} {
		if count, given := new(big.Int).SetString(part[i], 10); given {
			if i > 4 && part[4] == "-" {
				unit = -unit
			}
			total.Add(total, count.Mul(count, big.NewInt(unit)))
		}
	}
	return total.Int64(), total.IsInt64()
}

// intervalOf writes microseconds as PostgreSQL does a Python timedelta, whose days alone can be negative.
func intervalOf(microseconds int64) string {
	days, rest := microseconds/microsecondsPerDay, microseconds%microsecondsPerDay
	if rest < 0 {
		days, rest = days-1, rest+microsecondsPerDay
	}
	clock, unit := time.UnixMicro(rest).UTC().Format("15:04:05.999999"), " days"
	if days == 1 {
		unit = " day"
	}
	switch {
	case days == 0:
		return clock
	case rest == 0:
		return strconv.FormatInt(days, 10) + unit
	case days < 0:
		clock = "+" + clock
	}
	return fmt.Sprint(days, unit, " ", clock)
}
