package status

import (
	"time"

	"example.org/dbremote/sysremote/internal/site"
)

// A History is the recent backlog and latency of one peer on one channel: of the last
// week at most, and in less detail the more has happened.
type History struct {
	Peer, Channel string
	// Samples are in order of time.
	Samples []Sample
}

// A Sample stands for the time since the one before it.
type Sample struct {
	Time time.Time
	// Backlog is the changes that were unsent or unconfirmed at its end, and Peak the most that there were.
	Backlog, Peak int64
	// Latency is the longest of the commits applied in it. It is negative if there was none.
	Latency time.Duration
}

// Histories returns those of the peers that anything was sent to or applied from, in no order.
func Histories(tx *site.ControlTx) (all []History, err error) {
	streams, err := tx.Store.History.All()
	for stream, samples := range streams {
		h := History{Peer: stream.Peer, Channel: stream.Channel}
		for _, s := range samples {
			h.Samples = append(h.Samples, Sample{
				Time: time.Unix(s.Time, 0).UTC(), Backlog: s.Backlog, Peak: s.Peak, Latency: time.Duration(s.Latency) * time.Millisecond,
			})
		}
		all = append(all, h)
	}
	return all, err
}
