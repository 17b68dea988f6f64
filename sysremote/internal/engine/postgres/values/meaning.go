package values

import "example.org/dbremote/sysremote/internal/catalog"

var meanings = map[string]catalog.Meaning{
	"uuid": catalog.UUID, "macaddr": catalog.MACAddress, "date": catalog.Date, "time without time zone": catalog.TimeOfDay,
	"timestamp without time zone": catalog.Timestamp, "timestamp with time zone": catalog.Instant, "interval": catalog.Interval,
}

// Meaning returns what the type's text stands for, if another engine's applications have their own ways to write that.
func (c Codec) Meaning() catalog.Meaning {
	if t, isNumeric := c.converter.(numeric); isNumeric && !t.asNumber {
		return catalog.Decimal(max(t.scale, 0))
	}
	if m, isMoney := c.converter.(money); isMoney {
		return catalog.Money(m.decimals)
	}
	return meanings[c.cast]
}
