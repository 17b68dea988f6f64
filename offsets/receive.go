package offsets

import "time"

// Hear takes in the report of an authentic message, which may be old, repeated or
// out of order. inLog says whether r.Received is a commit that our log holds
// for the peer, with the same tag. Hear reports whether the message's changes are
// still needed, and should be stored.
func (s *State) Hear(r Report, inLog bool, now time.Time) (keep bool) {
	s.ReceiveCount++
	s.TimeReceived = now
	// A peer that must wait gives the same answer for as long as it is asked, so probes keep backing off.
	if s.SilentRuns = 0; !r.Waiting {
		s.Probes = 0
	}
	s.Restored = s.Restored || s.provesOurRestore(r, inLog) || r.Diverged && !r.Restored
	offsetReused := contradicts(r.From, s.LogReceived) || contradicts(r.To, s.LogReceived)
	if s.Diverged || s.Restored || r.Diverged || offsetReused {
		// A report of divergence is not answered, or the two would tell each other for ever.
		s.Diverged, s.Owed = true, s.Owed || !r.Diverged
		return false
	}
	s.PeerLogged = max(s.PeerLogged, r.Logged)
	s.Confirm(r.Received)
	if r.Rereceive > s.ResendCount {
		s.ResendCount = r.Rereceive
		s.rewind(s.ConfirmSent)
	}
	// A message from before our last request for a resend can only show the gap that we have asked about.
	if r.Resend >= s.RereceiveCount {
		s.RereceiveCount, s.Asking = r.Resend, false
		s.Shown = max(s.Shown, r.sentInFull())
	}
	keep = r.HasChanges() && r.To.Offset > s.LogReceived.Offset
	// Changes that come again show that our confirmation did not arrive.
	s.Owed = s.Owed || r.Probe || r.HasChanges() && !keep
	return keep
}

// ForgetLost is told the peer's last unconfirmed commit on this channel, or 0, at a time when its log had reached asOf.
// If a commit between the two is waited for, it was in a log that a restore has lost, and will never come.
func (s *State) ForgetLost(unconfirmed, asOf Offset) {
	if last := max(unconfirmed, s.LogReceived.Offset); last < s.PeerLogged && s.PeerLogged <= asOf {
		s.PeerLogged, s.ReleaseAfter = last, min(s.ReleaseAfter, last)
	}
}

// provesOurRestore reports whether the peer remembers us logging or applying something that we
// do not. If it remembers less than we do, that proves nothing: r may be old.
func (s *State) provesOurRestore(r Report, inLog bool) bool {
	unknown := r.Received.Offset > s.resendLimit().Offset && !inLog
	return unknown || contradicts(r.Received, s.resendLimit()) || r.Confirmed > s.LogReceived.Offset
}

// Confirm records that the peer has applied our log up to the mark.
func (s *State) Confirm(mark Mark) {
	s.ConfirmSent = later(s.ConfirmSent, mark)
	// A crash between putting a message and recording it leaves LogSent behind.
	if mark.Offset > s.LogSent.Offset {
		s.LogSent, s.Resume = mark, Part{}
	}
}

// A Seek skips the transactions that are applied already, in a range of the log that overlaps them.
type Seek struct {
	target Mark
	found  bool
}

// Seek starts on a range that begins at or before LogReceived. It returns false,
// and the peers have diverged, if the range begins at another commit of that offset.
func (s *State) Seek(from Mark) (Seek, bool) {
	return Seek{target: s.LogReceived, found: from == s.LogReceived}, !contradicts(from, s.LogReceived)
}

// Found reports whether all that follows the commits seen so far is new.
func (k *Seek) Found() bool { return k.found }

// Pass is given each commit of the range in order, and reports whether its
// transaction is new. If ok is false, the range spans LogReceived without holding
// it, and the peers have diverged.
func (k *Seek) Pass(commit Mark) (isNew, ok bool) {
	if commit.Offset > k.target.Offset {
		return k.found, k.found
	}
	k.found = k.found || commit == k.target
	return false, !contradicts(commit, k.target)
}

// Applied records that the peer's log is applied up to the commit.
func (s *State) Applied(commit Mark) {
	s.LogReceived, s.GapPolls = commit, 0
}

// Diverge stops delivery in both directions, and makes a message due that tells the peer so.
func (s *State) Diverge() { s.Diverged, s.Owed = true, true }

// Gap reports whether something is known to be missing that was not yet asked for.
func (s *State) Gap() bool { return !s.Diverged && s.Shown > s.Received() }

// Poll is called once all that could be applied has been. It asks for a resend, and
// reports so, when a gap has been there for the given number of polls.
func (s *State) Poll(patience int64) (requested bool) {
	if !s.Gap() {
		return false
	}
	if s.GapPolls++; s.GapPolls < patience {
		return false
	}
	s.RequestMissing()
	return true
}

// Request asks the peer to send again all that we have not confirmed.
func (s *State) Request() {
	s.RereceiveCount++
	s.Shown, s.GapPolls, s.Owed, s.Asking = 0, 0, true, false
}

// RequestMissing is [State.Request] for only what is not stored here, if the peer can be told what is.
func (s *State) RequestMissing() {
	s.Request()
	s.Asking = true
}
