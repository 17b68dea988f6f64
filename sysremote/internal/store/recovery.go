package store

import (
	"encoding/json"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/summary"
)

// A Recovery is how far two peers are in resuming, after one of them was restored.
type Recovery struct {
	// These are kept on the main channel's row.
	restore.State
	// Asked is the place of this site's question: the commit whose confirmation would show that there is nothing to recover,
	// and later the summary of its rows.
	Asked offsets.Offset
	// AsOf is when the remote was last known to be in step, by the consolidated site's clock, in Unix milliseconds.
	// It stands in for Position where a site runs the first release, and the restored site keeps it for each channel.
	AsOf int64

	// The rest is each channel's own. Skip is how many of the restored remote's next changes were applied
	// here already, and Had how many of this restored site's the remote has.
	Skip, Had int64
	// Fork is the last commit of this restored site's log that the remote has.
	Fork offsets.Offset
	// Reached is how far the restored peer's log had been applied before its new epoch.
	Reached offsets.Offset
	// Position is how far the peer of a restored site has the log which that has lost, or 0 if it has none of it. Both sites keep it.
	Position offsets.Offset
	// Origin is that of this site's own changes before the peer's new epoch.
	Origin change.Origin
	// Missed is how far the peer had sent when it was last asked to send again. One that then has less was restored.
	Missed offsets.Offset
	// Late is set while late messages are stored. LateInDoubt is set, on the main channel, until the peer has shown that they are not its latest.
	Late, LateInDoubt bool
	// LateKept is set, on the main channel, while changes from those are held that may yet come by another way.
	LateKept bool
	// ToldPartial is set, on the main channel, while the peer has yet to be told that this site has recovered with all the others.
	ToldPartial bool
}

// A Settlement ties what this site has of a peer's log to what the peer then had of ours.
type Settlement struct {
	// Settled is our last commit that the peer had applied, as of what this site has of it.
	// At is the end of the peer's log when it confirmed the commit Pruned.
	Settled, At offsets.Offset
	// ConfirmedAt and ReleaseAt are the same for ConfirmSent and Release, until those are pruned.
	ConfirmedAt, ReleaseAt offsets.Offset
	// ConfirmedAfter and ReleasedAfter are the last commits that the peer had logged for this stream at those two times, or 0.
	// Their tags are 0 if the message did not say.
	ConfirmedAfter, ReleasedAfter offsets.Mark
}

// SeenBy returns how much of our log the peer is known to have applied by the time that it logged a commit.
func (u *StreamState) SeenBy(commit offsets.Mark) offsets.Offset {
	// Another commit in the same place can only have been logged later, after a restore.
	follows := func(m offsets.Mark) bool {
		return m.Offset != 0 && (commit.Offset > m.Offset || commit.Offset == m.Offset && m.Tag != 0 && commit.Tag != m.Tag)
	}
	s := u.Settlement
	seen := s.Settled
	if follows(s.ReleasedAfter) {
		seen = max(seen, u.Release.Offset)
	}
	if follows(s.ConfirmedAfter) {
		seen = max(seen, u.ConfirmSent.Offset)
	}
	return seen
}

// PassesOver reports whether the peer's next commit leaves out one that its confirmations have named as its last.
// The two are then of different logs.
func (u *StreamState) PassesOver(commit offsets.Mark) bool {
	leavesOut := func(m offsets.Mark) bool {
		return m.Tag != 0 && u.LogReceived.Offset < m.Offset && commit.Offset >= m.Offset && commit != m
	}
	return leavesOut(u.Settlement.ConfirmedAfter) || leavesOut(u.Settlement.ReleasedAfter)
}

// Former stands in the place of a peer's name for what a site has of a lost log other than through its remotes: from the
// site above it, or because it was the standby.
const Former = "(former)"

// RecoveryNotes are what a site remembers of a recovery with one peer, besides its streams.
type RecoveryNotes struct {
	// Scope holds the ranges that the remote has sent up, or that it is being sent.
	Scope summary.Scope `json:"scope,omitempty"`
	// Exact is set if the remote has told which changes it has, and which rows have only left its share.
	Exact bool `json:"exact,omitempty"`
	// Offered is when the remote made its last offer, by its own clock. All that it had logged before
	// is here, though the tags of some of that went with this site's lost log.
	Offered int64 `json:"offered,omitempty"`
	// Relays is set if the restored peer has other peers too.
	Relays bool `json:"relays,omitempty"`
	// Asked is where in its log the peer has asked whether it was restored, until it has recovered with all its peers or with this site.
	Asked offsets.Offset `json:"asked,omitempty"`

	// KeptAfter and KeptUpTo enclose the exceptions that were made of a replaced database's waiting changes.
	KeptAfter int64 `json:"kept_after,omitempty"`
	KeptUpTo  int64 `json:"kept_up_to,omitempty"`

	// OutOfStep is set at a remote that has joined again, until it has applied its first load.
	OutOfStep *OutOfStep `json:"out_of_step,omitempty"`

	// The rest is for Former. Channels has the channel of each table that is meant, and Known the place in the lost log for each channel.
	Channels map[change.TableID]string `json:"channels,omitempty"`
	Known    offsets.Vector            `json:"known,omitempty"`
	// Partial is set, until this site has recovered, once some source has only a part of an earlier recovery.
	Partial bool `json:"partial,omitempty"`
	// The changes in its queue after After are in the rows too. Origins names those that have no name.
	After   offsets.Vector           `json:"after,omitempty"`
	Origins map[string]change.Origin `json:"origins,omitempty"`
}

// OutOfStep describes a site that is made anew in its own database, and whose log does not explain how its rows differ from its
// consolidated site's.
type OutOfStep struct {
	// Tables names those that it had from there.
	Tables []string `json:"tables"`
	// Forgotten is set if that site has lost some of their past.
	Forgotten bool `json:"forgotten,omitempty"`
	// Removed is set if that site may have deleted rows since the remote last heard from it.
	Removed bool `json:"removed,omitempty"`
}

var recoveryTable = engine.ControlTable{
	Name: "sysremoterecovery", Key: []string{"user_name"}, Large: true, Columns: []engine.ControlColumn{text("user_name"), text("notes")},
}

// Recoveries stores the notes on each peer.
type Recoveries struct{ conn }

// Get returns a peer's notes, which may be empty.
func (s Recoveries) Get(peer string) (notes RecoveryNotes, err error) {
	encoded, err := s.bytes("SELECT notes FROM sysremoterecovery WHERE user_name = ?", change.String(peer))
	if encoded == "" {
		return notes, err
	}
	err = json.Unmarshal([]byte(encoded), &notes)
	return notes, err
}

// Edit changes a peer's notes.
func (s Recoveries) Edit(peer string, edit func(*RecoveryNotes)) error {
	notes, err := s.Get(peer)
	if err != nil {
		return err
	}
	edit(&notes)
	encoded, err := json.Marshal(notes)
	if err != nil {
		return err
	}
	return s.put(recoveryTable, change.Row{change.String(peer), change.String(string(encoded))})
}

// Forget removes all that an earlier recovery with a peer has left.
func (s Recoveries) Forget(peer string) error {
	if err := s.exec("DELETE FROM sysremoteorigin WHERE user_name = ? AND recovered = 1", change.String(peer)); err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremoterecovery WHERE user_name = ?", change.String(peer))
}

// Leapt reports whether the id counters were moved on for the sake of any peer but one.
func (s Recoveries) Leapt(except string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteuser WHERE recovery_leapt = 1 AND user_name <> ?", change.String(except))
}
