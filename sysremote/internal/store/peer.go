package store

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Stream names the messages between this site and one peer on one channel.
type Stream struct{ Peer, Channel string }

// MainStream returns a peer's stream on the main channel.
func MainStream(peer string) Stream { return Stream{Peer: peer, Channel: catalog.MainChannel} }

// String names the stream in a sentence.
func (st Stream) String() string {
	if st.Channel == catalog.MainChannel {
		return st.Peer
	}
	return st.Peer + " on the channel " + st.Channel
}

func (st Stream) args(more ...change.Value) []change.Value {
	return append([]change.Value{change.String(st.Peer), change.String(st.Channel)}, more...)
}

// A User is one row of SYSREMOTEUSER.
type User struct {
	Stream
	Consolidate, Address string
	offsets.State
	// Cause and Remedy are set while the peer's changes cannot be applied.
	Cause, Remedy string
	// Scheduled is how far SEND EVERY or SEND AT has let the log go, at TimeScheduled.
	Scheduled     offsets.Offset
	TimeScheduled time.Time
	// CommitTime is when the peer logged LogReceived, and StoredTime when it logged Stored, in Unix milliseconds.
	CommitTime, StoredTime int64
	// LatencyMillis is from the last applied commit to its application. Of that, CaptureMillis
	// passed until its message was sealed, and LinkMillis from then until it was stored here.
	LatencyMillis, CaptureMillis, LinkMillis int64
	// Outward and Inward count what has been sent, and what has been stored and applied.
	Outward, Inward Traffic
	// Transactions counts those applied, heartbeats left out.
	Transactions int64
	Wait         Wait
	// Defined and Swept are the places in the peer's log of the last definition and the last sweep that were applied.
	Defined, Swept offsets.Offset
	// Recovery is the main channel's, but for Skip and Had.
	Recovery Recovery
	// Next is the place of the stored change that applying last found the stream at.
	Next offsets.Offset
	// A remote whose address or link was altered still looks at the former one, until
	// it has applied MovedAt. On another channel than main, that is where the channel's link was altered.
	MovedAt                   offsets.Offset
	FormerAddress, FormerLink string
}

// Traffic counts changes, and the messages that carried a range of the log.
type Traffic struct{ Changes, Messages int64 }

// A Wait is why a stream's stored changes are not applied yet, although nothing is wrong. It is zero if they need not wait.
type Wait struct {
	// Channel is the other channel that it waits for, if it is one.
	Channel string
	// Reason ends the sentence "It waits because".
	Reason string
	Since  time.Time
}

// A field ties a column to its place in a User.
type field struct {
	engine.ControlColumn
	get func() change.Value
	set func(change.Value)
}

func number[T ~int64 | ~uint64](name string, p *T) field {
	return field{integer(name), func() change.Value { return change.Int(int64(*p)) }, func(v change.Value) { *p = T(v.Int()) }}
}

func flag(name string, p *bool) field {
	return field{integer(name), func() change.Value { return change.Bool(*p) }, func(v change.Value) { *p = v.Int() != 0 }}
}

func words[T ~string](name string, p *T) field {
	return field{text(name), func() change.Value { return change.String(string(*p)) }, func(v change.Value) { *p = T(v.Bytes()) }}
}

func moment(name string, p *time.Time) field {
	return field{text(name), func() change.Value { return timeValue(*p) }, func(v change.Value) { *p = readTime(v) }}
}

func (u *User) fields() []field {
	return []field{
		words("user_name", &u.Peer), words("channel", &u.Channel), words("consolidate", &u.Consolidate), words("address", &u.Address),
		number("log_sent", &u.LogSent.Offset), number("confirm_sent", &u.ConfirmSent.Offset),
		number("log_received", &u.LogReceived.Offset), number("confirm_received", &u.ConfirmReceived),
		number("send_count", &u.SendCount), number("receive_count", &u.ReceiveCount),
		moment("time_sent", &u.TimeSent), moment("time_received", &u.TimeReceived),
		number("resend_count", &u.ResendCount), number("rereceive_count", &u.RereceiveCount),

		number("log_sent_tag", &u.LogSent.Tag), number("confirm_sent_tag", &u.ConfirmSent.Tag), number("log_received_tag", &u.LogReceived.Tag),
		number("resume_part", &u.Resume.Number), number("resume_count", &u.Resume.Count), number("resume_size", &u.Resume.Size),
		number("pruned", &u.Pruned.Offset), number("pruned_tag", &u.Pruned.Tag), number("peer_logged", &u.PeerLogged),
		number("release_offset", &u.Release.Offset), number("release_tag", &u.Release.Tag), number("release_after", &u.ReleaseAfter),
		number("shown", &u.Shown), number("gap_polls", &u.GapPolls), number("silent_runs", &u.SilentRuns), number("probes", &u.Probes),
		flag("owed", &u.Owed), flag("ordered", &u.Ordered), flag("diverged", &u.Diverged),
		words("stop_cause", &u.Cause), words("stop_remedy", &u.Remedy),
		number("scheduled", &u.Scheduled), moment("time_scheduled", &u.TimeScheduled),
		number("stored_offset", &u.Stored), number("stored_time", &u.StoredTime), number("commit_time", &u.CommitTime),
		number("latency_ms", &u.LatencyMillis), number("capture_ms", &u.CaptureMillis), number("link_ms", &u.LinkMillis),
		number("changes_sent", &u.Outward.Changes), number("ranges_sent", &u.Outward.Messages),
		number("changes_applied", &u.Inward.Changes), number("ranges_received", &u.Inward.Messages), number("transactions_applied", &u.Transactions),
		words("wait_channel", &u.Wait.Channel), words("wait_reason", &u.Wait.Reason), moment("wait_since", &u.Wait.Since), number("next_offset", &u.Next),
		number("defined", &u.Defined), number("swept", &u.Swept), flag("restored", &u.Restored), number("epoch", &u.Recovery.Epoch),
		words("recovery_stage", &u.Recovery.Stage), number("recovery_asked", &u.Recovery.Asked), flag("recovery_wary", &u.Recovery.Wary),
		number("recovery_as_of", &u.Recovery.AsOf), flag("recovery_leapt", &u.Recovery.Leapt),
		number("recovery_skip", &u.Recovery.Skip), number("recovery_had", &u.Recovery.Had),
		number("moved_at", &u.MovedAt), words("former_address", &u.FormerAddress), words("former_link", &u.FormerLink),
	}
}

func userTable() engine.ControlTable {
	table := engine.ControlTable{Name: "sysremoteuser", Key: []string{"user_name", "channel"}}
	for _, f := range new(User).fields() {
		table.Columns = append(table.Columns, f.ControlColumn)
	}
	return table
}

type userStatements struct{ all, peer, one, insert string }

var userSQL = sync.OnceValue(func() userStatements {
	var names []string
	for _, column := range userTable().Columns {
		names = append(names, column.Name)
	}
	const mainFirst = "CASE WHEN channel = 'main' THEN 0 ELSE 1 END"
	columns := strings.Join(names, ", ")
	return userStatements{
		all:    "SELECT " + columns + " FROM sysremoteuser ORDER BY user_name, " + mainFirst + ", channel",
		peer:   "SELECT " + columns + " FROM sysremoteuser WHERE user_name = ? ORDER BY " + mainFirst + ", channel",
		one:    "SELECT " + columns + " FROM sysremoteuser WHERE user_name = ? AND channel = ?",
		insert: "INSERT INTO sysremoteuser(" + columns + ") VALUES(?" + strings.Repeat(", ?", len(names)-1) + ")",
	}
})

func readUser(row change.Row) *User {
	u := new(User)
	for i, f := range u.fields() {
		f.set(row[i])
	}
	return u
}

// Peers is SYSREMOTEUSER: a row for each peer and channel.
type Peers struct{ conn }

// Users returns every stream's row, by peer and with main first.
func (s Peers) Users() ([]*User, error) { return list(s.conn, readUser, userSQL().all) }

// Streams returns the rows of one peer, with main first.
func (s Peers) Streams(peer string) ([]*User, error) {
	users, err := list(s.conn, readUser, userSQL().peer, change.String(peer))
	if err == nil && (len(users) == 0 || users[0].Channel != catalog.MainChannel) {
		err = errLostRow(peer)
	}
	return users, err
}

func errLostRow(peer string) error {
	return fmt.Errorf("SYSREMOTEUSER has lost its row for %s: restore the database, or extract the remote again", peer)
}

// User returns one stream's row.
func (s Peers) User(stream Stream) (*User, error) {
	row, err := s.one(userSQL().one, stream.args()...)
	if err != nil {
		return nil, err
	}
	if row == nil {
		return nil, errLostRow(stream.Peer)
	}
	return readUser(row), nil
}

// SetUser adds or replaces a stream's row.
func (s Peers) SetUser(u *User) error {
	if err := s.exec("DELETE FROM sysremoteuser WHERE user_name = ? AND channel = ?", u.args()...); err != nil {
		return err
	}
	var row change.Row
	for _, f := range u.fields() {
		row = append(row, f.get())
	}
	return s.exec(userSQL().insert, row...)
}

// Forget removes all that is kept for a peer, its key included: the rows of every table with a user_name.
func (s *Store) Forget(peer string) error { return s.forget(peer, tables()) }

func (s conn) forget(peer string, in []engine.ControlTable) error {
	for _, table := range in {
		if !slices.Contains(table.Columns, text("user_name")) {
			continue
		}
		if err := s.exec("DELETE FROM "+table.Name+" WHERE user_name = ?", change.String(peer)); err != nil {
			return err
		}
	}
	return Log{s}.DropUnqueued()
}
