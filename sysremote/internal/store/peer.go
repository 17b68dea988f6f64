package store

import (
	"fmt"
	"strings"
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

// A StreamState is all that this site knows of one stream: a row of SYSREMOTEUSER.
type StreamState struct {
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
	// Defined and Swept are places in the peer's log: of the last definition that was applied, and of the
	// last restatement of a whole table, which deletes the rows that it does not list.
	Defined, Swept offsets.Offset
	Recovery       Recovery
	Settlement     Settlement
	// StartTag is the tag of the commit with which the two sites began, or 0 if they began in the first format.
	StartTag offsets.Tag
	// Next is the place of the first stored change that the last attempt to apply did not get past.
	Next offsets.Offset
	// LineLimit is the size of messages since a larger one did not get through at TimeLimited, or 0.
	LineLimit   int64
	TimeLimited time.Time
	// CutSize is that of a message from the peer whose transfer broke off, until one like it has arrived.
	CutSize int64
	// A remote whose address or link was altered still looks at the former one, until
	// it has applied MovedAt. On another channel than main, that is where the channel's link was altered.
	MovedAt                   offsets.Offset
	FormerAddress, FormerLink string
	// Standby concerns the log of the remote of the two.
	Standby StandbyState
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

// A field ties a column to its place in a StreamState.
type field struct {
	engine.ControlColumn
	place
}

// A place is only a pointer, so that the fields of a thousand streams cost no allocation each.
type place interface {
	get() change.Value
	set(change.Value)
}

type (
	intPlace[T ~int64 | ~uint64] struct{ p *T }
	textPlace[T ~string]         struct{ p *T }
	boolPlace                    struct{ p *bool }
	timePlace                    struct{ p *time.Time }
)

func (f intPlace[T]) get() change.Value   { return change.Int(int64(*f.p)) }
func (f intPlace[T]) set(v change.Value)  { *f.p = T(v.Int()) }
func (f textPlace[T]) get() change.Value  { return change.String(string(*f.p)) }
func (f textPlace[T]) set(v change.Value) { *f.p = T(v.Bytes()) }
func (f boolPlace) get() change.Value     { return change.Bool(*f.p) }
func (f boolPlace) set(v change.Value)    { *f.p = v.Int() != 0 }
func (f timePlace) get() change.Value     { return timeValue(*f.p) }
func (f timePlace) set(v change.Value)    { *f.p = readTime(v) }

func intField[T ~int64 | ~uint64](name string, p *T) field {
	return field{integer(name), intPlace[T]{p}}
}
func textField[T ~string](name string, p *T) field { return field{text(name), textPlace[T]{p}} }
func boolField(name string, p *bool) field         { return field{integer(name), boolPlace{p}} }
func timeField(name string, p *time.Time) field    { return field{text(name), timePlace{p}} }

func (u *StreamState) fields() []field { return append(u.firstFields(), u.laterFields()...) }

// laterFields are those that the first format lacks.
func (u *StreamState) laterFields() []field {
	return []field{
		intField("start_tag", &u.StartTag), boolField("asking", &u.Asking), textField("peer_stored", &u.PeerStored),
		intField("line_limit", &u.LineLimit), timeField("time_limited", &u.TimeLimited), intField("cut_size", &u.CutSize),
		boolField("standby_lacks", &u.Standby.Lacks), intField("standby_has", &u.Standby.Has),
		intField("standby_next", &u.Standby.Next), intField("standby_after", &u.Standby.After),
		intField("settled", &u.Settlement.Settled), intField("settled_at", &u.Settlement.At),
		intField("confirmed_at", &u.Settlement.ConfirmedAt), intField("release_at", &u.Settlement.ReleaseAt),
		intField("confirmed_after", &u.Settlement.ConfirmedAfter.Offset), intField("confirmed_after_tag", &u.Settlement.ConfirmedAfter.Tag),
		intField("released_after", &u.Settlement.ReleasedAfter.Offset), intField("released_after_tag", &u.Settlement.ReleasedAfter.Tag),
		intField("recovery_later", &u.Recovery.Later), intField("recovery_cut", &u.Recovery.Cut),
		boolField("recovery_named", &u.Recovery.Named), boolField("recovery_paused", &u.Recovery.Paused),
		boolField("recovery_doubted", &u.Recovery.Doubted),
		boolField("recovery_drained", &u.Recovery.Drained), boolField("recovery_late", &u.Recovery.Late),
		intField("recovery_reached", &u.Recovery.Reached), intField("recovery_position", &u.Recovery.Position),
		intField("recovery_origin", &u.Recovery.Origin), intField("recovery_fork", &u.Recovery.Fork),
		intField("recovery_missed", &u.Recovery.Missed), boolField("recovery_late_in_doubt", &u.Recovery.LateInDoubt),
		boolField("recovery_late_kept", &u.Recovery.LateKept),
		boolField("recovery_partial", &u.Recovery.Partial), boolField("recovery_told_partial", &u.Recovery.ToldPartial),
	}
}

func (u *StreamState) firstFields() []field {
	return []field{
		// The columns that other programs may read.
		textField("user_name", &u.Peer), textField("channel", &u.Channel), textField("consolidate", &u.Consolidate),
		textField("address", &u.Address),
		intField("log_sent", &u.LogSent.Offset), intField("confirm_sent", &u.ConfirmSent.Offset),
		intField("log_received", &u.LogReceived.Offset), intField("confirm_received", &u.ConfirmReceived),
		intField("send_count", &u.SendCount), intField("receive_count", &u.ReceiveCount),
		timeField("time_sent", &u.TimeSent), timeField("time_received", &u.TimeReceived),
		intField("resend_count", &u.ResendCount), intField("rereceive_count", &u.RereceiveCount),

		intField("log_sent_tag", &u.LogSent.Tag), intField("confirm_sent_tag", &u.ConfirmSent.Tag),
		intField("log_received_tag", &u.LogReceived.Tag),
		intField("resume_part", &u.Resume.Number), intField("resume_count", &u.Resume.Count),
		intField("resume_size", &u.Resume.Size),
		intField("pruned", &u.Pruned.Offset), intField("pruned_tag", &u.Pruned.Tag), intField("peer_logged", &u.PeerLogged),
		intField("release_offset", &u.Release.Offset), intField("release_tag", &u.Release.Tag),
		intField("release_after", &u.ReleaseAfter),
		intField("shown", &u.Shown), intField("gap_polls", &u.GapPolls), intField("silent_runs", &u.SilentRuns),
		intField("probes", &u.Probes),
		boolField("owed", &u.Owed), boolField("ordered", &u.Ordered), boolField("diverged", &u.Diverged),
		textField("stop_cause", &u.Cause), textField("stop_remedy", &u.Remedy),
		intField("scheduled", &u.Scheduled), timeField("time_scheduled", &u.TimeScheduled),
		intField("stored_offset", &u.Stored), intField("stored_time", &u.StoredTime), intField("commit_time", &u.CommitTime),
		intField("latency_ms", &u.LatencyMillis), intField("capture_ms", &u.CaptureMillis), intField("link_ms", &u.LinkMillis),
		intField("changes_sent", &u.Outward.Changes), intField("ranges_sent", &u.Outward.Messages),
		intField("changes_applied", &u.Inward.Changes), intField("ranges_received", &u.Inward.Messages),
		intField("transactions_applied", &u.Transactions),
		textField("wait_channel", &u.Wait.Channel), textField("wait_reason", &u.Wait.Reason),
		timeField("wait_since", &u.Wait.Since), intField("next_offset", &u.Next),
		intField("defined", &u.Defined), intField("swept", &u.Swept), boolField("restored", &u.Restored),
		intField("epoch", &u.Recovery.Epoch),
		textField("recovery_stage", &u.Recovery.Stage), intField("recovery_asked", &u.Recovery.Asked),
		boolField("recovery_wary", &u.Recovery.Wary),
		intField("recovery_as_of", &u.Recovery.AsOf), boolField("recovery_leapt", &u.Recovery.Leapt),
		intField("recovery_skip", &u.Recovery.Skip), intField("recovery_had", &u.Recovery.Had),
		intField("moved_at", &u.MovedAt), textField("former_address", &u.FormerAddress),
		textField("former_link", &u.FormerLink),
	}
}

var userTable = func() engine.ControlTable {
	table := engine.ControlTable{Name: "sysremoteuser", Key: []string{"user_name", "channel"}}
	for _, f := range new(StreamState).fields() {
		table.Columns = append(table.Columns, f.ControlColumn)
	}
	return table
}()

var selectAllColumns, selectFirstColumns = selectOf(new(StreamState).fields()), selectOf(new(StreamState).firstFields())

func selectOf(fields []field) string {
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM sysremoteuser"
}

func (s Peers) selectUser() string {
	if *s.outdated {
		return selectFirstColumns
	}
	return selectAllColumns
}

const mainFirst = " ORDER BY user_name, CASE WHEN channel = 'main' THEN 0 ELSE 1 END, channel"

func readStreamState(row change.Row) *StreamState {
	u := new(StreamState)
	for i, f := range u.fields()[:len(row)] {
		f.set(row[i])
	}
	return u
}

// Peers is SYSREMOTEUSER: a row for each peer and channel.
type Peers struct{ conn }

// All returns every stream's row, by peer and with main first.
func (s Peers) All() ([]*StreamState, error) {
	return list(s.conn, readStreamState, s.selectUser()+mainFirst)
}

// Streams returns the rows of one peer, with main first.
func (s Peers) Streams(peer string) ([]*StreamState, error) {
	users, err := list(s.conn, readStreamState, s.selectUser()+" WHERE user_name = ?"+mainFirst, change.String(peer))
	if err == nil && (len(users) == 0 || users[0].Channel != catalog.MainChannel) {
		err = errLostRow(peer)
	}
	return users, err
}

func errLostRow(peer string) error {
	return fmt.Errorf("SYSREMOTEUSER has lost its row for %s: restore the database, or extract the remote again", peer)
}

// Get returns one stream's row.
func (s Peers) Get(stream Stream) (*StreamState, error) {
	row, err := s.one(s.selectUser()+" WHERE user_name = ? AND channel = ?", stream.args()...)
	if err != nil {
		return nil, err
	}
	if row == nil {
		return nil, errLostRow(stream.Peer)
	}
	return readStreamState(row), nil
}

// Set adds or replaces a stream's row.
func (s Peers) Set(u *StreamState) error {
	row := make(change.Row, 0, len(userTable.Columns))
	for _, f := range u.fields() {
		row = append(row, f.get())
	}
	return s.put(userTable, row)
}
