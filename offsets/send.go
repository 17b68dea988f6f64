package offsets

import "time"

// A Policy says when a site sends messages that carry no changes.
type Policy struct {
	// Probe is the longest silence before a probe, or 0 for no probes.
	Probe time.Duration
	// Mute is for a link that runs one way. No confirmations or requests are sent, as they could not arrive.
	Mute bool
	// Awaits is set while something other than the log has been sent and not confirmed, so that probes go on.
	Awaits bool
}

// Due reports whether anything is to be sent. Call it once in each run, with the last commit logged
// for the peer. The report is that of a message without changes. If its Logged is past its To, the
// caller sends those changes instead, and sets From, To and Part for each message.
// counted says whether this run counts towards the silent runs after which a probe is due.
func (s *State) Due(logged Offset, policy Policy, counted bool, now time.Time) (Report, bool) {
	r := Report{
		Resend: s.ResendCount, Rereceive: s.RereceiveCount,
		From: s.LogSent, To: s.LogSent, Part: Part{Count: 1},
		Received: s.LogReceived, Confirmed: s.ConfirmSent.Offset, Logged: max(logged, s.LogSent.Offset),
		Waiting: s.Waiting(), Diverged: s.Diverged, Restored: s.Restored,
	}
	if s.Diverged {
		r.Logged = s.LogSent.Offset
		return r, s.Owed || s.Ordered
	}
	if r.Logged > s.LogSent.Offset {
		return r, true
	}
	r.Probe = s.probeDue(policy, counted, now)
	reply := s.Owed || s.ConfirmReceived < s.LogReceived.Offset
	return r, r.Probe || s.Ordered || reply && !policy.Mute
}

// probeDue spaces probes 1, 2, 4, ... silent runs apart. They are needed because
// a lost last message, confirmation or request leaves no gap for anybody to see.
func (s *State) probeDue(policy Policy, counted bool, now time.Time) bool {
	if policy.Probe == 0 || !s.Unconfirmed() && !policy.Awaits {
		return false
	}
	if counted {
		s.SilentRuns++
	}
	// A clock that was set back must not put the probe off.
	return s.SilentRuns >= 1<<min(s.Probes, 30) || now.Sub(s.TimeSent).Abs() >= policy.Probe
}

// Sent records that count messages are on the link, of which r is the last.
// sent is the last commit that they complete.
func (s *State) Sent(r Report, sent Mark, count int64, now time.Time) {
	s.SendCount += count
	s.TimeSent = now
	s.SilentRuns = 0
	if r.Probe {
		s.Probes++
	} else if r.HasChanges() {
		s.Probes = 0
	}
	s.ConfirmReceived = max(s.ConfirmReceived, r.Received.Offset)
	if r.Rereceive == s.RereceiveCount && r.Diverged == s.Diverged {
		s.Owed, s.Ordered = false, false
	}
	if r.Resend != s.ResendCount {
		return // A resend has begun since these were framed, and LogSent must stay where that put it.
	}
	if sent.Offset > s.LogSent.Offset {
		s.LogSent, s.Resume = sent, Part{}
	}
	if !r.Part.Last() && r.From == s.LogSent {
		s.Resume = Part{Number: r.Part.Number + 1, Count: r.Part.Count, Size: r.Part.Size}
	}
}

// Resend goes back to send the log after the mark again, or as much of that as is still kept.
func (s *State) Resend(after Mark) {
	s.ResendCount++
	s.rewind(after)
}

func (s *State) rewind(to Mark) {
	if to = later(to, s.resendLimit()); to.Offset < s.LogSent.Offset {
		s.LogSent = to
	}
	s.Resume, s.PeerStored = Part{}, ""
}

// resendLimit is the commit that no resend goes back beyond.
func (s *State) resendLimit() Mark { return later(s.ConfirmSent, s.Pruned) }

// Prune raises Pruned as far as is safe, given all channels of one peer. A confirmation frees the
// log only once we have applied all that the peer had logged by then, on any channel. The reason is
// that resolving conflicts with those changes reads the part of our log that the peer had not seen.
func Prune(channels ...*State) {
	released, caughtUp := true, true
	for _, s := range channels {
		released = released && s.LogReceived.Offset >= s.ReleaseAfter
		caughtUp = caughtUp && s.LogReceived.Offset >= s.PeerLogged
	}
	for _, s := range channels {
		if released {
			s.Pruned = later(s.Pruned, s.Release)
			s.Release, s.ReleaseAfter = s.ConfirmSent, s.PeerLogged
		}
		if caughtUp {
			s.Pruned = later(s.Pruned, s.ConfirmSent)
		}
	}
}
