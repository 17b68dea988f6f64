package store

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// The queries here answer for all peers at once, so a thousand cost no more round trips than one.

// byStream runs a query whose first two columns name a stream, and gives read the others.
func byStream[T any](s conn, sql string, read func(change.Row) T) (map[Stream]T, error) {
	all := map[Stream]T{}
	return all, s.db.Query(sql, nil, func(r change.Row) error {
		all[Stream{Peer: r[0].Bytes(), Channel: r[1].Bytes()}] = read(r[2:])
		return nil
	})
}

// Queued sums up what the log holds for one stream.
type Queued struct {
	// Unsent and Unconfirmed count changes: not sent, and sent but not confirmed.
	Unsent, Unconfirmed int64
	// OldestUnconfirmed is when the oldest of either was logged, in Unix milliseconds, or 0.
	OldestUnconfirmed int64
	// Bytes is the size of all its blocks, of which the first ends at First and was logged at FirstTime.
	Bytes     int64
	First     offsets.Offset
	FirstTime int64
}

// Queues returns those that are not empty.
func (s Log) Queues() (map[Stream]Queued, error) {
	return byStream(s.conn, `SELECT u.user_name, u.channel,
			sum(CASE WHEN log_offset > log_sent THEN changes ELSE 0 END),
			sum(CASE WHEN log_offset > confirm_sent AND log_offset <= log_sent THEN changes ELSE 0 END),
			coalesce(min(CASE WHEN log_offset > confirm_sent THEN log_time END), 0), sum(size), min(log_offset), min(log_time)
		FROM sysremoteuser u JOIN sysremotequeue q ON q.user_name = u.user_name AND q.channel = u.channel GROUP BY u.user_name, u.channel`,
		func(r change.Row) Queued {
			return Queued{
				Unsent: r[0].Int(), Unconfirmed: r[1].Int(), OldestUnconfirmed: r[2].Int(),
				Bytes: r[3].Int(), First: offsets.Offset(r[4].Int()), FirstTime: r[5].Int(),
			}
		})
}
