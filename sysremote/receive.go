package sysremote

import (
	"context"
	"io"

	"example.org/dbremote/sysremote/internal/explain"
	"example.org/dbremote/sysremote/internal/inbox"
	"example.org/dbremote/sysremote/internal/replay"
)

// EnvelopeSize is how many of a message's first bytes are enough for [Inspect].
const EnvelopeSize = 512

type (
	// An Envelope is what a message says in clear. Anybody could have written it.
	Envelope = inbox.Envelope
	// ApplyOptions tune [Site.Apply].
	ApplyOptions = replay.Options
	// Applied counts the changes that were applied and, among them, those that were held.
	Applied = replay.Result
)

// Inspect reads the start of a message. The error is [ErrNotMessage] or a [*BadMessageError].
// A message that claims a newer format yields its envelope too: only [Site.Receive] can tell if the claim is true.
func Inspect(start []byte) (Envelope, error) { return inbox.Inspect(start) }

// Receive authenticates messages and stores them, in one transaction. It returns a
// verdict on each: nil if it may now be deleted from the link, else [ErrNotMessage] or a
// [*BadMessageError]. Messages may come in any order, and any number of times.
func (s *Site) Receive(ctx context.Context, messages [][]byte) (verdicts []error, err error) {
	return inbox.Receive(ctx, s.site, messages)
}

// Apply applies the stored messages that continue each peer's log, and notices gaps.
// A peer whose changes cannot be applied is stopped, and the others go on: see [Site.Stopped].
func (s *Site) Apply(ctx context.Context, o ApplyOptions) (Applied, error) {
	return replay.Apply(ctx, s.site, o)
}

// Explain writes the changes in messages to or from this site as SQL. The parts of
// one transaction must be given together. Nothing is applied.
func (s *Site) Explain(messages [][]byte, w io.Writer) error {
	return explain.Messages(s.site, messages, w)
}
