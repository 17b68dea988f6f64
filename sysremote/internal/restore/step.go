package restore

// Step returns the state after an event, and what is to be done about it.
func Step(s State, f Facts, e Event) (State, []Action) {
	switch e.Kind {
	case Named:
		return named(s, f, e.Now)
	case Promoted:
		s.Named = true
		return begin(s, f, e.Now, nil)
	case Heard:
		return heard(s, f, e)
	case OtherAsked:
		s.Doubted = !f.Above && !s.Named && !s.InProgress()
		return s, nil
	case OtherProved:
		// The site has also forgotten whom it revoked.
		s.Paused = !f.Above && !s.Named
		return s, nil
	case Polled:
		return polled(s, f, e)
	case GotOver:
		s.Partial = false
		return s, nil
	case AllDone:
		s.Named, s.Leapt, s.Doubted = false, false, false
		return s, nil
	}
	return advance(s, f, e)
}

// Due reports whether Polled would change anything. confirmed is as in the event.
func Due(s State, f Facts, confirmed bool) bool {
	next, _ := Step(s, f, Event{Kind: Polled, Confirmed: confirmed})
	return next != s
}

// Busy reports whether the peer keeps AllDone from coming.
func Busy(s State, f Facts) bool { return s.InProgress() || s.Paused || f.Restored }

func named(s State, f Facts, now int64) (State, []Action) {
	peerRestored, wasPaused := f.Diverged && !f.Restored, s.Waits()
	switch {
	case f.OneWay && f.Above:
		return s, []Action{RefuseUnheard}
	case peerRestored && !wasPaused:
		return s, []Action{RefuseWrongSite}
	}
	if s.Named, s.Paused, s.Doubted = true, false, false; peerRestored || s.InProgress() && !f.Diverged {
		return s, nil
	}
	s, actions := leap(s)
	if !f.Above {
		// What the remote still has may be older than what the site above has, so it must not be sent up as new.
		actions = append(actions, AskAbove)
	}
	if f.Restored || f.OneWay {
		return begin(s, f, now, actions)
	}
	s.Stage = Asking
	return s, append(actions, Ask)
}

func leap(s State) (State, []Action) {
	if s.Leapt {
		return s, nil
	}
	s.Leapt = true
	return s, []Action{Leap}
}

func begin(s State, f Facts, now int64, actions []Action) (State, []Action) {
	// The clock keeps it above the epochs that the restore has made this site forget.
	s = State{Epoch: max(s.Epoch+1, s.Later+1, now), Stage: Restarted, Named: s.Named, Leapt: s.Leapt}
	if actions = append(actions, Begin, SendRestart); !f.OneWay {
		return s, actions
	}
	s.Stage = None
	return s, append(actions, SendResume, SendDefinition, SendShare)
}

func heard(s State, f Facts, e Event) (_ State, actions []Action) {
	switch {
	case e.Epoch == s.Epoch:
		return s, []Action{Accept}
	case e.Epoch < s.Epoch:
		if s.Cut != 0 && e.Epoch >= s.Cut-1 {
			actions = append(actions, KeepLate)
		}
		if e.Asks {
			// Its sender may have been restored to before a recovery, and learns that from the answer.
			actions = append(actions, Answer)
		}
		return s, actions
	case !e.Begins:
		// The peer has been through a recovery that this site has forgotten, or that was with another copy of it.
		// This site stays in its own epoch, so that nothing which it says disturbs those two.
		s.Later, s.Drained = max(s.Later, e.Epoch), true
		return s, []Action{StopRestored}
	case e.Backlog && !s.Drained && !f.Restored && !s.InProgress():
		// The backlog may be the only copy of what the peer has forgotten. The message will come again.
		s.Later = max(s.Later, e.Epoch)
		return s, nil
	}
	next := State{Epoch: e.Epoch, Stage: Seeking, Cut: s.Cut, Named: s.Named, Paused: s.Paused, Doubted: s.Doubted, Leapt: s.Leapt}
	next.Partial = s.Partial
	if next.Wary = f.Restored || s.Stage == Restarted || s.Stage == Merging; next.Cut == 0 {
		next.Cut = s.Epoch + 1
	}
	// The message may be left over from a recovery that a second restore has cut short, with a clock that was ahead.
	// Nothing more then comes in its epoch, and only an answer shows that to the peer.
	return next, []Action{Enter, Accept, Answer}
}

func polled(s State, f Facts, e Event) (_ State, actions []Action) {
	if f.Restored {
		s, actions = leap(s)
	}
	switch s.Drained = s.Later > s.Epoch; {
	case s.Stage != Asking:
	case f.Restored:
		return begin(s, f, e.Now, actions)
	case f.Diverged || e.Confirmed:
		s.Stage = None
		return s, append(actions, NothingLost)
	}
	return s, actions
}

// advance takes the events that come in the order of the peer's log. One that is left over from an earlier try changes nothing.
func advance(s State, f Facts, e Event) (State, []Action) {
	to := func(stage Stage, actions ...Action) (State, []Action) {
		s.Stage = stage
		return s, actions
	}
	finish := func(actions ...Action) (State, []Action) {
		s.Partial = e.Partial
		return to(None, append(actions, Finish)...)
	}
	if f.Above {
		switch {
		case e.Kind == Forked && s.Stage == Seeking:
			s.Partial = s.Partial || e.Partial
			return to(Discarding, SendOffer)
		case e.Kind == GotResume && e.More && s.Stage == Discarding:
			s.Partial = true // It applies changes to rows that are not yet the peer's.
			return to(Awaiting)
		case e.Kind == GotResume && (s.Stage == Restarted || s.Stage == Discarding || s.Stage == Awaiting):
			return finish()
		}
		return s, nil
	}
	switch {
	case e.Kind == Forked && s.Stage == Seeking:
		s.Partial = s.Partial || e.Partial
		return to(Replaying, DropLog, SendDefinition)
	case e.Kind == GotRestart && s.Stage == Replaying:
		return finish(SendDifferences, SendSalts, SendResume)
	case e.Kind == GotOffer && s.Stage == Restarted:
		return to(Merging, TakeOffer, SendProceed, SendDefinition)
	case e.Kind == GotOffered && s.Stage == Merging:
		return to(None, SendDifferences, SendResume, Finish)
	}
	return s, nil
}
