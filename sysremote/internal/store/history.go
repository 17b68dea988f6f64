package store

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A stream's history is one row, so recording costs the same however long the site has run.
var historyTable = engine.ControlTable{
	Name: "sysremotehistory", Key: []string{"user_name", "channel"}, Large: true,
	Columns: []engine.ControlColumn{text("user_name"), text("channel"), integer("confirmed"), integer("counted"), blob("samples")},
}

// historySpan is how far a history goes back, and historySamples how many samples it holds at most.
const (
	historySpan    = 7 * 24 * time.Hour
	historySamples = 64
)

// A Sample stands for one moment or, once it is merged, for all since the sample before it.
type Sample struct {
	// Time is in Unix seconds.
	Time int64
	// Backlog is the changes that were unsent or unconfirmed then, and Peak the most that there were.
	Backlog, Peak int64
	// Latency is the longest, in milliseconds, or NoLatency.
	Latency int64
}

// NoLatency marks a sample in whose time nothing was applied.
const NoLatency = -1

// History stores each stream's recent backlog and latency.
type History struct{ conn }

// Add records a stream's backlog, and a latency or NoLatency. It is due before any of that backlog is dequeued.
func (s History) Add(u *StreamState, latency int64, now time.Time) error {
	row, err := s.one("SELECT confirmed, counted, samples FROM sysremotehistory WHERE user_name = ? AND channel = ?", u.args()...)
	if err != nil {
		return err
	}
	var samples []Sample
	var before backlogCount
	if row != nil {
		samples = decodeSamples(row[2].Bytes())
	}
	if len(samples) > 0 {
		before = backlogCount{offsets.Offset(row[0].Int()), offsets.Offset(row[1].Int()), samples[len(samples)-1].Backlog}
	}
	backlog, err := s.count(u, before)
	if err != nil {
		return err
	}
	if latency != NoLatency || backlog.changes != before.changes {
		samples = extend(samples, Sample{Time: now.Unix(), Backlog: backlog.changes, Peak: backlog.changes, Latency: latency})
	} else if len(samples) == 0 || backlog == before {
		return nil // The same changes again.
	}
	return s.put(historyTable, u.args(change.Int(backlog.after), change.Int(backlog.upTo), change.Bytes(encodeSamples(samples))))
}

// A backlogCount is how many changes a queue has after one offset, up to another.
type backlogCount struct {
	after, upTo offsets.Offset
	changes     int64
}

// count brings a stream's count up to date. A long queue is not counted all over again: only what has joined it and what is leaving it.
func (s History) count(u *StreamState, before backlogCount) (backlogCount, error) {
	const between = " FROM sysremotequeue WHERE user_name = ? AND channel = ? AND log_offset > ? AND log_offset <= ?"
	now := backlogCount{after: u.floor(), upTo: u.floor()}
	if before.after == now.after {
		now.upTo, now.changes = max(now.upTo, before.upTo), before.changes
	} else if before.after < now.after && now.after < before.upTo {
		long, err := s.nth(pageRows, "SELECT 1"+between, u.args(change.Int(now.after), change.Int(before.upTo))...)
		if long != nil {
			now.changes, err = s.number("SELECT coalesce(sum(changes), 0)"+between, u.args(change.Int(before.after), change.Int(now.after))...)
			now.upTo, now.changes = before.upTo, before.changes-now.changes
		}
		if err != nil {
			return now, err
		}
	}
	added, err := s.one("SELECT coalesce(sum(changes), 0), coalesce(max(log_offset), 0)"+between,
		u.args(change.Int(now.upTo), change.Int(int64(math.MaxInt64)))...)
	if err != nil {
		return now, err
	}
	now.changes, now.upTo = now.changes+added[0].Int(), max(now.upTo, offsets.Offset(added[1].Int()))
	return now, nil
}

// floor is the offset up to which the stream's queue is no backlog.
func (u *StreamState) floor() offsets.Offset { return max(u.ConfirmSent.Offset, u.Pruned.Offset) }

// extend adds a sample, and keeps the history within its bounds.
func extend(samples []Sample, last Sample) []Sample {
	// If the clock was set back, samples that now lie in the future are moved to the present.
	for i := range samples {
		samples[i].Time = min(samples[i].Time, last.Time)
	}
	samples = append(samples, last)
	// The newest sample before the span gives the backlog at its start.
	for len(samples) > 2 && samples[1].Time < last.Time-int64(historySpan.Seconds()) {
		samples = samples[1:]
	}
	if len(samples) <= historySamples {
		return samples
	}
	// Merge the two neighbours that together cover the least time, so that samples stay evenly spaced.
	best, least := 0, int64(math.MaxInt64)
	for i := 1; i < len(samples)-2; i++ {
		if span := samples[i+1].Time - samples[i-1].Time; span < least {
			best, least = i, span
		}
	}
	gone, next := samples[best], &samples[best+1]
	next.Peak, next.Latency = max(next.Peak, gone.Peak), max(next.Latency, gone.Latency)
	return slices.Delete(samples, best, best+1)
}

func encodeSamples(samples []Sample) (encoded []byte) {
	var before int64
	for _, s := range samples {
		for _, n := range []int64{s.Time - before, s.Backlog, s.Peak, s.Latency} {
			encoded = binary.AppendVarint(encoded, n)
		}
		before = s.Time
	}
	return encoded
}

// decodeSamples returns the samples that can be read: a damaged history must not stop replication.
func decodeSamples(encoded string) (samples []Sample) {
	var before int64
	for rest := []byte(encoded); len(rest) > 0; {
		var s Sample
		for _, field := range []*int64{&s.Time, &s.Backlog, &s.Peak, &s.Latency} {
			n, size := binary.Varint(rest)
			if size <= 0 {
				return samples
			}
			*field, rest = n, rest[size:]
		}
		s.Time += before
		samples, before = append(samples, s), s.Time
	}
	return samples
}

// All returns each stream's samples, oldest first.
func (s History) All() (map[Stream][]Sample, error) {
	return byStream(s.conn, "SELECT user_name, channel, samples FROM sysremotehistory", func(r change.Row) []Sample {
		return decodeSamples(r[0].Bytes())
	})
}
