// Package offsets is the state machine of guaranteed delivery between two peers.
// It does no I/O and reads no clock: the caller tells a [State] what arrived, what
// was applied and what left, and asks it what is due.
//
// Every message carries a [Report]. To send, a site calls [State.Due], puts the messages on the
// link, and calls [State.Sent]. To receive, it calls [State.Hear] for each message, [State.Applied]
// for each transaction, and then [State.Poll], which asks for what is missing. [Prune] says how
// much of the log can go, and a [Window] keeps several channels together.
// docs/internals/delivery.md explains the protocol.
package offsets

import "fmt"

// An Offset is the position of a commit in a site's log. Offsets never repeat.
type Offset int64

// A Vector holds an offset of one site's log for each channel, by name. A channel that it lacks is at 0.
type Vector map[string]Offset

// A Tag is a random number that tells two commits with one offset apart. There
// are two only if a database was restored from a backup, or copied.
type Tag uint64

// A Mark identifies a commit.
type Mark struct {
	Offset Offset
	Tag    Tag
}

// A Header is the part of a message's [Report] that is not encrypted.
type Header struct {
	// Resend is how often the sender had gone back to send its log again.
	Resend int64
	// From is the last commit of the previous message, and To the last of this one.
	From, To Offset
	// Part counts from 0 when one transaction fills several messages.
	Part int64
}

// String returns the header as in (0-0000923200-0000923357-0).
func (h Header) String() string {
	return fmt.Sprintf("(%d-%010d-%010d-%d)", h.Resend, h.From, h.To, h.Part)
}

// A Report is what every message says about delivery in both directions.
type Report struct {
	// Resend is the sender's ResendCount, and Rereceive its RereceiveCount.
	Resend, Rereceive int64
	// From and To are equal in a message without changes, and name LogSent.
	From, To Mark
	Part     Part
	// Received is the sender's LogReceived: the confirmation.
	Received Mark
	// Confirmed is the sender's ConfirmSent.
	Confirmed Offset
	// Logged is the last commit that the sender had logged for the recipient.
	Logged Offset
	// Probe asks for an answer.
	Probe bool
	// Waiting says that the sender has stored changes which it may not apply yet.
	Waiting bool
	// Diverged says that the sender has stopped, as one of the two was restored or copied.
	// Restored says that it was the sender.
	Diverged, Restored bool
}

// Header returns the part of the report that is not encrypted.
func (r Report) Header() Header {
	return Header{Resend: r.Resend, From: r.From.Offset, To: r.To.Offset, Part: r.Part.Number}
}

// HasChanges reports whether the message carries a range of the log.
func (r Report) HasChanges() bool { return r.To.Offset > r.From.Offset }

// sentInFull returns the last commit of which the sender has sent all parts. Later parts may
// not have left yet, so they are no gap. Asking for them would start the sender on part 0
// again, and a link that carries only a few at a time would never get to the last.
func (r Report) sentInFull() Offset {
	if r.Part.Last() {
		return r.To.Offset
	}
	return r.From.Offset
}

// A Part numbers a message, when one range of the log is split into several. Parts belong
// together if their range and Size agree. So a resend can fill in for a lost part, and the
// parts of a range that was split at two different sizes are never mixed.
type Part struct {
	Number, Count int64
	// Size is the bytes in each part but the last, or 0 if Count is 1.
	Size int64
}

// Last reports whether the part ends its range.
func (p Part) Last() bool { return p.Number >= p.Count-1 }
