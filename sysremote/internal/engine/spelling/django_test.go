package spelling

import (
	"testing"

	"pgregory.net/rapid"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

func TestNoTwoStoredTextsTravelAsOne(t *testing.T) {
	texts := rapid.StringMatching(`[0aA]{8}-?0000-?0000-?0000-?0{12}|(2024-02-03[ T])?04:05:06(\.[05]{0,7})?(\+00:00|Z)?`)
	meanings := rapid.SampledFrom([]catalog.Meaning{catalog.UUID, catalog.TimeOfDay, catalog.Timestamp, catalog.Instant})
	rapid.Check(t, func(t *rapid.T) {
		m, stored := meanings.Draw(t, "meaning"), change.String(texts.Draw(t, "text"))
		if back, err := ToDjango(m, FromDjango(m, stored)); back != stored || err != nil {
			t.Fatalf("%v comes back as %v: %v", stored, back, err)
		}
	})
}

func TestEveryDurationComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stored := change.Int(rapid.Int64().Draw(t, "microseconds"))
		if back, err := ToDjango(catalog.Interval, FromDjango(catalog.Interval, stored)); back != stored || err != nil {
			t.Fatalf("%v comes back as %v: %v", stored, back, err)
		}
	})
}

func TestUsualSpelling(t *testing.T) {
	for _, c := range []struct {
		meaning       catalog.Meaning
		written, want string
	}{
		{catalog.Instant, "2024-02-03T05:05:06.9999999+0100", "2024-02-03 04:05:07+00:00"},
		{catalog.Timestamp, "2024-02-03", "2024-02-03 00:00:00"}, {catalog.Timestamp, "2024-02-03T04:05Z", "2024-02-03T04:05Z"},
		{catalog.Date, "2024-02-03T00:00:00.000", "2024-02-03"}, {catalog.Date, "2024-02-03 01:00", "2024-02-03 01:00"},
		{catalog.TimeOfDay, "4:05", "04:05:00"}, {catalog.MACAddress, "AA-BB-CC-00-11-22", "aa:bb:cc:00:11:22"},
		{catalog.Decimal(2), "5", "5.00"}, {catalog.Decimal(2), "5.001", "5.001"}, {catalog.UUID, "none", "none"},
	} {
		if got := usual(c.meaning, change.String(c.written)).Bytes(); got != c.want {
			t.Errorf("the %s %s is usually %s, not %s", c.meaning, c.written, c.want, got)
		}
	}
}
