package store

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var originTable = engine.ControlTable{
	Name: "sysremoteorigin", Key: []string{"user_name", "recovered", "channel", "origin"}, Index: []string{"origin"},
	Columns: []engine.ControlColumn{
		text("user_name"), integer("recovered"), text("channel"), integer("origin"), integer("origin_offset"), integer("log_offset"),
	},
}

// Origins stores how far this site has each origin's changes, for each stream by which they have come.
type Origins struct {
	conn
	// recovered is set for those that have come within the rows of a recovery, and not one by one.
	recovered bool
}

// Add records names. at is the place in the peer's log by which they had come.
func (s Origins) Add(stream Stream, names change.Names, at offsets.Offset) error {
	var rows []change.Row
	for origin, offset := range names {
		rows = append(rows, change.Row{
			change.String(stream.Peer), change.Bool(s.recovered), change.String(stream.Channel),
			change.Int(int64(origin)), change.Int(offset), change.Int(at),
		})
	}
	return s.put(originTable, rows...)
}

// After returns the origins of which anything has come by a stream after a place in the peer's log.
func (s Origins) After(stream Stream, at offsets.Offset) (change.Names, error) {
	names := change.Names{}
	return names, s.db.Query(`SELECT origin, origin_offset FROM sysremoteorigin
		WHERE user_name = ? AND channel = ? AND recovered = ? AND log_offset > ?`,
		stream.args(change.Bool(s.recovered), change.Int(at)), func(r change.Row) error {
			names[change.Origin(r[0].Int())] = r[1].Int()
			return nil
		})
}

// Of returns how far one origin's changes have come by each stream.
func (s Origins) Of(origin change.Origin) (map[Stream]int64, error) {
	all := map[Stream]int64{}
	return all, s.db.Query("SELECT user_name, channel, origin_offset FROM sysremoteorigin WHERE origin = ? AND recovered = ?",
		[]change.Value{change.Int(int64(origin)), change.Bool(s.recovered)}, func(r change.Row) error {
			all[Stream{Peer: r[0].Bytes(), Channel: r[1].Bytes()}] = r[2].Int()
			return nil
		})
}
