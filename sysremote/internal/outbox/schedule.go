package outbox

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/store"
)

// scheduled returns how much of the log up to a commit SEND EVERY or SEND AT lets go.
func (p planner) scheduled(st *store.StreamState, upTo offsets.Offset) offsets.Offset {
	if p.peer.SendEvery <= 0 && p.peer.SendAt == nil {
		return upTo
	}
	// A batch is let go as a whole, so that resending it need not wait for the schedule.
	hasNew := upTo > max(st.Scheduled, st.LogSent.Offset)
	if hasNew && (p.options.Only != "" || onSchedule(p.peer.Terms, st.TimeScheduled, p.tx.Now())) {
		st.Scheduled, st.TimeScheduled = upTo, p.tx.Now()
	}
	return min(upTo, st.Scheduled)
}

// onSchedule reports whether SEND EVERY or SEND AT allows a sending, given the time of the last.
func onSchedule(terms catalog.Terms, last, now time.Time) bool {
	if last.After(now) {
		return true // The clock was set back.
	}
	if terms.SendAt == nil {
		// Cron starts each run a moment sooner or later, which must not cost a whole interval.
		return now.Sub(last) >= terms.SendEvery-min(terms.SendEvery/50, 5*time.Second)
	}
	year, month, day := now.Date()
	seconds := int(terms.SendAt.Seconds())
	at := time.Date(year, month, day, 0, 0, seconds, 0, now.Location())
	if at.After(now) {
		at = time.Date(year, month, day-1, 0, 0, seconds, 0, now.Location())
	}
	return last.Before(at)
}
