package store

import (
	"cmp"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var originTable = engine.ControlTable{
	Name: "sysremoteorigin", Key: []string{"user_name", "recovered", "channel", "origin"}, Index: []string{"origin"},
	Columns: []engine.ControlColumn{
		text("user_name"), integer("recovered"), text("channel"), integer("origin"), integer("origin_offset"),
	},
}

// OriginsByChannel says how far each origin's changes have come on each channel.
type OriginsByChannel map[string]change.Names

// Add records that an origin's changes have come at least up to an offset.
func (o OriginsByChannel) Add(channel string, origin change.Origin, offset int64) {
	if o[channel] == nil {
		o[channel] = change.Names{}
	}
	o[channel][origin] = max(o[channel][origin], offset)
}

// Origins stores how far this site has each origin's changes, for each stream by which they have come.
type Origins struct {
	conn
	// recovered is set for those that have come within the rows of a recovery, and not one by one.
	recovered bool
}

// Add records names.
func (s Origins) Add(stream Stream, names change.Names) error {
	var rows []change.Row
	for origin, offset := range names {
		rows = append(rows, change.Row{
			change.String(stream.Peer), change.Bool(s.recovered), change.String(stream.Channel),
			change.Int(int64(origin)), change.Int(offset),
		})
	}
	return s.put(originTable, rows...)
}

// All returns what has come from a peer.
func (s Origins) All(peer string) (OriginsByChannel, error) {
	all := OriginsByChannel{}
	return all, s.db.Query("SELECT channel, origin, origin_offset FROM sysremoteorigin WHERE user_name = ? AND recovered = ?",
		[]change.Value{change.String(peer), change.Bool(s.recovered)}, func(r change.Row) error {
			all.Add(r[0].Bytes(), change.Origin(r[1].Int()), r[2].Int())
			return nil
		})
}

// Furthest returns how far this site has each origin's changes, from whichever peer but one, and its peers' own. except may be "".
func (s Origins) Furthest(except string) (OriginsByChannel, error) {
	all := OriginsByChannel{}
	streams, err := Peers{s.conn}.All()
	if err != nil {
		return nil, err
	}
	var main *StreamState
	for _, st := range streams {
		if st.Stream == MainStream(st.Peer) {
			main = st
		}
		if main != nil && st.Peer != except && st.LogReceived.Offset > 0 {
			all.Add(st.Channel, main.OriginIn(main.Recovery.Epoch, st.Peer, st.Channel), int64(st.LogReceived.Offset))
		}
	}
	const query = "SELECT channel, origin, origin_offset FROM sysremoteorigin WHERE recovered = 0 AND user_name <> ?"
	return all, s.db.Query(query, []change.Value{change.String(except)}, func(r change.Row) error {
		all.Add(r[0].Bytes(), change.Origin(r[1].Int()), r[2].Int())
		return nil
	})
}

// OriginIn returns the origin of the changes that sender, one of the two sites, enters in its log for a channel in an epoch.
// It is asked of the main stream.
func (u *StreamState) OriginIn(epoch int64, sender, channel string) change.Origin {
	return change.OriginOf(sender, channel, cmp.Or(epoch, int64(u.StartTag)))
}

// AddAll is Add for each channel.
func (s Origins) AddAll(peer string, all OriginsByChannel) error {
	for channel, names := range all {
		if err := s.Add(Stream{Peer: peer, Channel: channel}, names); err != nil {
			return err
		}
	}
	return nil
}

// Of returns how far one origin's changes have come by each stream: one by one, and within the rows of a recovery.
func (s Origins) Of(origin change.Origin) (relayed, recovered map[Stream]int64, err error) {
	relayed, recovered = map[Stream]int64{}, map[Stream]int64{}
	return relayed, recovered, s.db.Query("SELECT user_name, channel, origin_offset, recovered FROM sysremoteorigin WHERE origin = ?",
		[]change.Value{change.Int(int64(origin))}, func(r change.Row) error {
			if stream := (Stream{Peer: r[0].Bytes(), Channel: r[1].Bytes()}); r[3].Int() != 0 {
				recovered[stream] = r[2].Int()
			} else {
				relayed[stream] = r[2].Int()
			}
			return nil
		})
}
