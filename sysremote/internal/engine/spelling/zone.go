package spelling

import (
	"errors"
	"regexp"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

var errRepeatedHour = errors.New("its local time would be read as another, as in the first of two hours at the end of " +
	"summer time; move it by an hour")

// Store returns a value as a site of some spelling stores it. It fails if that would change the value.
func Store(s catalog.Spelling, m catalog.Meaning, v change.Value) (change.Value, error) {
	if !s.Translates(m) {
		return v, nil
	}
	stored, err := ToDjango(m, v)
	if err != nil || s.Zone() == "" || m != catalog.Instant {
		return stored, err
	}
	zone := zoneOf(s)
	local := shift(stored, func(at time.Time) time.Time { return at.In(zone) })
	if Load(s, m, local) != v {
		return v, errRepeatedHour
	}
	return local, nil
}

// Load undoes [Store].
func Load(s catalog.Spelling, m catalog.Meaning, v change.Value) change.Value {
	if !s.Translates(m) {
		return v
	}
	if s.Zone() != "" && m == catalog.Instant {
		v = shift(v, func(clock time.Time) time.Time { return instantOf(clock, zoneOf(s)) })
	}
	return FromDjango(m, v)
}

var zones sync.Map

func zoneOf(s catalog.Spelling) *time.Location {
	known, _ := zones.Load(s)
	zone, found := known.(*time.Location)
	if !found {
		zone, _ = catalog.FindZone(s.Zone()) // The statement that named it has found it.
		zones.Store(s, zone)
	}
	return zone
}

// instantOf reads a local time as PostgreSQL does: one that comes twice is the second, and one that is skipped has the earlier offset.
func instantOf(clock time.Time, zone *time.Location) time.Time {
	offsetAt := func(at time.Time) time.Duration {
		_, seconds := at.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	if later := offsetAt(clock.AddDate(0, 0, 1)); offsetAt(clock.Add(-later)) == later {
		return clock.Add(-later)
	}
	return clock.Add(-offsetAt(clock.AddDate(0, 0, -1)))
}

var zonelessPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{4}-\d\d-\d\d)([ T])(\d\d:\d\d:\d\d)(\.\d+)?$`)
})

// shift moves a timestamp that names no zone, and keeps its form.
func shift(v change.Value, move func(time.Time) time.Time) change.Value {
	if v.Kind() != change.Text {
		return v
	}
	part := zonelessPattern().FindStringSubmatch(v.Bytes())
	if part == nil {
		return v
	}
	at, err := time.Parse(time.DateTime, part[1]+" "+part[3])
	if err != nil {
		return v
	}
	return change.String(move(at).Format(time.DateOnly+part[2]+time.TimeOnly) + part[4])
}
