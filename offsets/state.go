package offsets

import "time"

// State is one site's side of delivery to and from one peer, on one channel.
// The caller stores it in the transaction that does what it records.
type State struct {
	// LogSent is our last commit sent, and ConfirmSent the last that the peer has applied.
	LogSent, ConfirmSent Mark
	// LogReceived is the peer's last commit applied, and ConfirmReceived the last that we confirmed.
	LogReceived     Mark
	ConfirmReceived Offset
	// SendCount and ReceiveCount count messages, and the times are those of the last.
	SendCount, ReceiveCount int64
	TimeSent, TimeReceived  time.Time
	// ResendCount is how often we started again, and RereceiveCount how often we asked the peer to.
	ResendCount, RereceiveCount int64

	// Stored is how far the peer's log is here without a gap, applied or not. See [State.Received].
	Stored Offset
	// Resume is the part to send next, if only some parts of the range after LogSent have been sent.
	Resume Part
	// PeerStored is what the peer had stored when it asked for the present resend, which may leave that out.
	// The caller sets it, in an encoding of its own. Going back again empties it.
	PeerStored string
	// Pruned is the commit up to which our log for the peer is gone.
	Pruned Mark
	// PeerLogged is the furthest that the peer is known to have logged. Our log up to Release
	// may be pruned once we have applied the peer's log up to ReleaseAfter. See [Prune].
	PeerLogged, ReleaseAfter Offset
	Release                  Mark

	// Shown is how far the peer has sent, going by its messages since our last request for a resend.
	// If that is more than we have, there is a gap, and GapPolls counts the polls that have seen it.
	Shown    Offset
	GapPolls int64
	// Asking is set from a request that a gap has made until the peer is seen to follow it. What is stored here need not come again.
	Asking bool
	// SilentRuns counts the runs since the last message either way, and Probes the probes that have had no answer.
	SilentRuns, Probes int64
	// Owed is set if the peer needs a message from us, and Ordered if a person has asked for one to be sent.
	Owed, Ordered bool
	// Diverged is set once it is proved that one of the two was restored or copied, and Restored if it was this one.
	Diverged, Restored bool
}

// Start returns the state of two peers just after extraction: the remote holds
// the consolidated site's log up to the mark, and has logged nothing.
func Start(mark Mark) (consolidated, remote State) {
	return State{LogSent: mark, ConfirmSent: mark, Pruned: mark}, State{LogReceived: mark, ConfirmReceived: mark.Offset}
}

// Restart resumes after a recovery. It forgets all that was received, and goes on sending
// after a commit that the peer is known to have.
func (s *State) Restart(from Mark) {
	*s = State{
		LogSent: from, ConfirmSent: from, Pruned: from,
		SendCount: s.SendCount, ReceiveCount: s.ReceiveCount, TimeSent: s.TimeSent, TimeReceived: s.TimeReceived,
	}
}

// Received returns the peer's commit up to which all is applied or stored.
func (s *State) Received() Offset { return max(s.Stored, s.LogReceived.Offset) }

// Waiting reports whether the changes that come after LogReceived are stored, and wait to be applied.
func (s *State) Waiting() bool { return s.Stored > s.LogReceived.Offset }

// Unconfirmed reports whether something was sent that the peer has not confirmed.
func (s *State) Unconfirmed() bool { return s.ConfirmSent.Offset < s.LogSent.Offset }

func later(a, b Mark) Mark {
	if b.Offset > a.Offset {
		return b
	}
	return a
}

// contradicts reports whether two marks are different commits at one offset.
func contradicts(a, b Mark) bool { return a.Offset == b.Offset && a.Tag != b.Tag }
