// Package restore is the state machine by which two peers resume after one of them has lost part of its past: it was
// restored from a backup, or it is a standby that has taken over. It does no I/O and reads no clock.
//
// A site tells [Step] what has happened, stores the new [State], and carries out the actions in their order, all in one
// transaction. Package recovery does that. docs/internals/recovery.md explains the protocol.
package restore

// A State is one site's side of recovering with one peer.
type State struct {
	// Epoch tells the messages since the last recovery from those before.
	Epoch int64
	// Later is the highest epoch that this site has heard of, and not entered.
	Later int64
	// Cut is one more than the first epoch that a restore of the peer has cut short, or 0. Its messages may hold changes that nobody else has.
	Cut   int64
	Stage Stage
	// Named is set once a person has asked to recover with the peer, and Paused while the peer waits for that.
	Named, Paused bool
	// Doubted is set while the peer waits likewise, since another was asked whether this site was restored.
	Doubted bool
	// Leapt is set once this site's id counters have passed the blocks that it may have used since its backup.
	Leapt bool
	// Drained is set once what was stored has had its chance to be applied, before the epoch Later is entered.
	Drained bool
	// Wary is set if a row that one of the two lacks need not have been deleted.
	Wary bool
	// Partial is set while this site has only a part of the peer's recovery: the peer is recovering with others too, or has yet to
	// send the rows that differ. What this site has is then neither older nor newer than what any other has.
	Partial bool
}

// A Stage is how far a site is in a recovery.
type Stage string

// The stages of the site that was restored.
const (
	None Stage = ""
	// Asking means that it waits for the answer that shows whether it was.
	Asking Stage = "asking"
	// Restarted means that it has begun an epoch.
	Restarted Stage = "restarted"
	// Merging means that it takes back a remote's rows.
	Merging Stage = "merging"
)

// The stages of its peer.
const (
	// Seeking means that it passes over what it had applied of the restored site's log.
	Seeking Stage = "seeking"
	// Replaying means that a consolidated site applies the rest.
	Replaying Stage = "replaying"
	// Discarding means that a remote has offered its rows, and passes over the rest.
	Discarding Stage = "discarding"
	// Awaiting means that it applies changes again, and has yet to be sent the rows that differ.
	Awaiting Stage = "awaiting"
)

// InProgress reports whether a recovery is under way.
func (s State) InProgress() bool { return s.Stage != None }

// Waits reports whether nothing is exchanged with the peer until a person names it.
func (s State) Waits() bool { return s.Paused || s.Doubted }

// Facts are what the catalog and the rules of delivery know of the peer.
type Facts struct {
	// Above is set if it is this site's consolidated site, and OneWay if messages only go down.
	Above, OneWay bool
	// Diverged is set if delivery has proved that one of the two was restored or copied, and Restored if it was this site.
	Diverged, Restored bool
}

// An Event is something that has happened. Its Kind says which other fields count.
type Event struct {
	Kind Kind
	// Now is the time in Unix milliseconds. It is given with Named, Promoted and Polled.
	Now int64
	// Epoch is that of a message that was Heard. Begins is set if the message asks for that epoch to be entered, and Asks if
	// it wants an answer. Backlog is set if earlier ones are stored and can be applied.
	Epoch                 int64
	Begins, Asks, Backlog bool
	// Confirmed says with Polled that the peer has confirmed this site's question.
	Confirmed bool
	// More says with GotResume that the rows which differ are yet to come.
	More bool
	// Partial says with Forked, GotRestart and GotResume that the peer is recovering with others too.
	Partial bool
}

// A Kind is a kind of event.
type Kind int

// The kinds of event.
const (
	// Named means that a person has run recover for the peer, and Promoted that this site has taken over from the peer's former top.
	Named Kind = iota
	Promoted
	// Heard means that an authentic message has come.
	Heard
	// OtherAsked means that another peer is asked whether this site was restored, and OtherProved that one has proved it.
	OtherAsked
	OtherProved
	// Polled comes before each attempt to apply, while [Due] says so.
	Polled
	// Forked means that all is passed over that had been applied, and that the restored site's restart step is stored.
	Forked
	// GotRestart and the next four are the peer's steps, as they are applied.
	GotRestart
	GotOffer
	GotOffered
	GotResume
	GotOver
	// AllDone means that no peer of this site is recovering or paused any more.
	AllDone
)

// An Action is something that the site must do.
type Action int

// The actions.
const (
	// RefuseUnheard and RefuseWrongSite refuse to recover, as it must be done at the peer.
	RefuseUnheard Action = iota
	RefuseWrongSite

	// Accept hands a message to the rules of delivery, and KeepLate stores it among the late ones. Without either it is dropped.
	Accept
	KeepLate
	// Answer makes a message due.
	Answer
	// StopRestored stops delivery, as this site was restored or is a stray copy.
	StopRestored

	// Leap moves the id counters on.
	Leap
	// Ask logs a question, which the peer confirms unless its answer proves the restore. AskAbove names the consolidated site too.
	Ask
	AskAbove
	// Begin starts the new epoch at the restored site, with all that is unconfirmed. Enter takes it up at the peer.
	Begin
	Enter
	// DropLog drops what was logged for a restored remote.
	DropLog

	// SendRestart logs the step that ends what the restored site sends again, with a summary of its rows.
	SendRestart
	// SendOffer logs a remote's rows that differ from the summary, and then its own unsettled changes. TakeOffer prepares to merge them.
	SendOffer
	TakeOffer
	SendDefinition
	// SendDifferences restates the rows that may differ at the remote, and SendShare all of them.
	SendDifferences
	SendShare
	// SendSalts tells which of this site's captured writes the restored peer has with those rows.
	SendSalts
	// SendProceed has the remote apply changes again, and SendResume ends its part as well.
	SendProceed
	SendResume

	// Finish ends a recovery, and NothingLost one that turns out not to be needed.
	Finish
	NothingLost
)
