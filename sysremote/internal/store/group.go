package store

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// The tables in which others read about multiple consistency groups. docs/output.md describes them.
var (
	groupSettingsTable = engine.ControlTable{
		Name: "sysremotemcgparms", Key: []string{"mcgname"},
		Columns: []engine.ControlColumn{text("mcgname"), integer("mcgsyncint"), integer("mcgsyncstep"), text("mcgsyncmode")},
	}
	syncTable = engine.ControlTable{
		Name: "sysremotemcgsync", Key: []string{"user_name", "channel"},
		Columns: []engine.ControlColumn{
			text("mcgname"), text("channel"), text("state"), text("state_change_time"), text("update_time"), integer("max_cmt_seq_read"),
			text("max_cmt_time_read"), text("oldest_trans"), text("next_applyupto_time"),
			integer("num_trans"), integer("num_msgs"), text("user_name"),
		},
	}
	monitorTable = engine.ControlTable{
		Name: "sysremotemcgmon", Key: []string{"mcgname", "channel", "monitor_time"},
		Columns: []engine.ControlColumn{
			text("mcgname"), text("channel"), text("monitor_time"), integer("num_trans"), integer("wait_time"), text("waiting_for"),
		},
	}
)

// GroupSettings are a group's settings.
type GroupSettings struct {
	Group          string
	Interval, Step int64
	Mode           offsets.Mode
}

// Groups stores the settings, members and progress of multiple consistency groups.
type Groups struct{ conn }

// Settings returns the settings of every group.
func (s Groups) Settings() ([]GroupSettings, error) {
	return list(s.conn, func(r change.Row) GroupSettings {
		return GroupSettings{Group: r[0].Bytes(), Interval: r[1].Int(), Step: r[2].Int(), Mode: offsets.Mode(r[3].Bytes())}
	}, "SELECT * FROM sysremotemcgparms")
}

// SetSettings replaces all settings, and drops what was recorded of other groups.
func (s Groups) SetSettings(all []GroupSettings) error {
	if err := s.exec("DELETE FROM sysremotemcgparms"); err != nil {
		return err
	}
	for _, p := range all {
		if err := s.exec("INSERT INTO sysremotemcgparms VALUES(?, ?, ?, ?)",
			change.String(p.Group), change.Int(p.Interval), change.Int(p.Step), change.String(string(p.Mode))); err != nil {
			return err
		}
	}
	return s.exec("DELETE FROM sysremotemcgmon WHERE mcgname NOT IN (SELECT mcgname FROM sysremotemcgparms)")
}

// A MemberState says whether a channel takes part in its group.
type MemberState string

// The states: before the first run, from then on, and while switched off.
const (
	NewMember      MemberState = "N"
	ActiveMember   MemberState = "A"
	InactiveMember MemberState = "I"
)

// A Membership says which group a stream is in, and whether it takes part.
type Membership struct {
	Group string
	State MemberState
}

// Memberships returns the membership of each stream that is in a group.
func (s Groups) Memberships() (map[Stream]Membership, error) {
	return byStream(s.conn, "SELECT user_name, channel, mcgname, state FROM sysremotemcgsync", func(r change.Row) Membership {
		return Membership{Group: r[0].Bytes(), State: MemberState(r[1].Bytes())}
	})
}

// SetMembership puts a stream in a group or, given the zero value, takes it out.
func (s Groups) SetMembership(stream Stream, m Membership, now time.Time) error {
	if m == (Membership{}) {
		return s.exec("DELETE FROM sysremotemcgsync WHERE user_name = ? AND channel = ?", stream.args()...)
	}
	null, zero := change.NullValue(), change.Int(0)
	return s.upsert(syncTable, []string{"mcgname", "state", "state_change_time", "update_time"}, change.Row{
		change.String(m.Group), change.String(stream.Channel), change.String(string(m.State)), timeValue(now), timeValue(now),
		zero, null, null, null, zero, zero, change.String(stream.Peer),
	})
}

// SetProgress writes a stream's progress to SYSREMOTEMCGSYNC. upTo is the commit time to which it may apply.
func (s Groups) SetProgress(u *StreamState, upTo int64, now time.Time) error {
	return s.exec(`UPDATE sysremotemcgsync SET update_time = ?, max_cmt_seq_read = ?, max_cmt_time_read = ?, oldest_trans = ?,
		next_applyupto_time = ?, num_trans = ?, num_msgs = ? WHERE user_name = ? AND channel = ?`,
		timeValue(now), change.Int(u.Received()), millisValue(u.StoredTime), millisValue(u.CommitTime), millisValue(upTo),
		change.Int(u.Transactions), change.Int(u.Inward.Messages), change.String(u.Peer), change.String(u.Channel))
}

func millisValue(millis int64) change.Value {
	if millis == 0 {
		return change.NullValue()
	}
	return timeValue(time.UnixMilli(millis))
}

// An Interval is what one channel of a group did in one SYNCHINTERVAL, for all peers.
type Interval struct {
	Group, Channel string
	Start          time.Time
	Transactions   int64
	// Waited is how long its longest wait had lasted, and WaitingFor the channel that it waited for.
	Waited     time.Duration
	WaitingFor string
}

// intervalsKept is how many rows SYSREMOTEMCGMON has for a channel.
const intervalsKept = 1000

// Monitor adds to an interval's row, and prunes the oldest.
func (s Groups) Monitor(i Interval) error {
	group, channel := change.String(i.Group), change.String(i.Channel)
	const ofChannel = " FROM sysremotemcgmon WHERE mcgname = ? AND channel = ?"
	start, waited := timeValue(i.Start), i.Waited.Milliseconds()
	known, err := s.one("SELECT num_trans, wait_time, waiting_for"+ofChannel+" AND monitor_time = ?", group, channel, start)
	if err != nil {
		return err
	}
	if known != nil {
		if known[1].Int() >= waited && known[2].Bytes() != "" {
			i.WaitingFor = known[2].Bytes()
		}
		i.Transactions, waited = i.Transactions+known[0].Int(), max(waited, known[1].Int())
	}
	row := change.Row{group, channel, start, change.Int(i.Transactions), change.Int(waited), change.String(i.WaitingFor)}
	if err := s.put(monitorTable, row); err != nil || known != nil {
		return err
	}
	tooOld, err := s.nth(intervalsKept, "SELECT monitor_time"+ofChannel+" ORDER BY monitor_time DESC", group, channel)
	if tooOld == nil {
		return err
	}
	return s.exec("DELETE"+ofChannel+" AND monitor_time <= ?", group, channel, tooOld[0])
}
