package catalog

import (
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small systems have no time zone files.
)

// A Meaning says what a column's values stand for, where they travel as PostgreSQL's text and can be written in other ways too.
type Meaning string

// The meanings. There is also one for each [Decimal] and [Money].
const (
	UUID       Meaning = "uuid"
	MACAddress Meaning = "mac"
	Date       Meaning = "date"
	TimeOfDay  Meaning = "time"
	Timestamp  Meaning = "timestamp"
	Instant    Meaning = "instant"
	Interval   Meaning = "interval"
)

// Decimal returns the meaning of a number that travels as text with so many decimals.
func Decimal(scale int) Meaning { return Meaning("decimal " + strconv.Itoa(scale)) }

// Scale undoes [Decimal], and reports false for any other meaning.
func (m Meaning) Scale() (int, bool) {
	digits, isDecimal := strings.CutPrefix(string(m), "decimal ")
	scale, err := strconv.Atoi(digits)
	return scale, isDecimal && err == nil
}

// Money returns the meaning of money with other than two decimals, which travels as if it had two: 1500 yen as $15.00.
func Money(decimals int) Meaning { return Meaning("money " + strconv.Itoa(decimals)) }

// MoneyDecimals undoes [Money], and reports false for any other meaning.
func (m Meaning) MoneyDecimals() (int, bool) {
	digits, isMoney := strings.CutPrefix(string(m), "money ")
	if !isMoney {
		return 0, false
	}
	decimals, err := strconv.Atoi(digits)
	return decimals, err == nil
}

// Translates reports whether a site of that spelling stores the values of a meaning otherwise than they travel.
func (s Spelling) Translates(m Meaning) bool {
	_, isMoney := m.MoneyDecimals()
	return isMoney || s.IsDjango() && m != ""
}

// A Spelling says how a remote stores the values that have a [Meaning], if its database has no types for them.
type Spelling string

// The spellings. Where a site has none, it is PostgresSpelling.
const (
	PostgresSpelling Spelling = "postgres"
	DjangoSpelling   Spelling = "django"
)

// DjangoIn returns the spelling of a Django project that stores the local times of a zone.
func DjangoIn(zone string) Spelling { return DjangoSpelling + " " + Spelling(zone) }

// IsDjango reports whether a spelling is Django's, in any zone.
func (s Spelling) IsDjango() bool { return strings.HasPrefix(string(s), string(DjangoSpelling)) }

// Zone returns what [DjangoIn] was given, or else nothing.
func (s Spelling) Zone() string {
	_, zone, _ := strings.Cut(string(s), " ")
	return zone
}

// FindZone returns the time zone of a name that means the same on every machine.
func FindZone(name string) (zone *time.Location, found bool) {
	zone, err := time.LoadLocation(name)
	return zone, err == nil && name != "" && name != "Local" && name != "localtime"
}

// SpellingFor returns the spelling that a remote gets if it is made now.
func SpellingFor(c *Catalog, remote *Peer) Spelling {
	switch {
	case remote.Spelling != "":
		return remote.Spelling
	case c.Spelling != "":
		return c.Spelling
	case IsDjango(c):
		return DjangoSpelling
	}
	return ""
}

// Declared returns a column's type without the comment in which an engine notes a setting, such as the decimals of money.
func (c Column) Declared() string {
	declared, _, _ := strings.Cut(c.Type, " /*")
	return declared
}
