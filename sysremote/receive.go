package sysremote

import (
	"context"
	"errors"
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// EnvelopeSize is how many of a message's first bytes are enough for [Inspect].
const EnvelopeSize = 512

// An Envelope is what a message says in clear. Anybody could have written it.
type Envelope struct {
	Version                    int
	Sender, Recipient, Channel string
	Header                     offsets.Header
}

// Inspect reads the start of a message. The error is [ErrNotMessage] or a [*BadMessageError].
// A message that claims a newer format yields its envelope too: only [Site.Receive] can tell if the claim is true.
func Inspect(start []byte) (Envelope, error) {
	e, err := message.ReadEnvelope(start)
	if err != nil {
		return Envelope{}, verdictOf(err)
	}
	if e.Version > message.Version {
		err = verdictOf(&message.NewerError{Version: e.Version})
	}
	return Envelope(e), err
}

func verdictOf(err error) error {
	if errors.Is(err, ErrNotMessage) {
		return err
	}
	return &BadMessageError{Reason: err.Error(), Newer: isNewer(err)}
}

func isNewer(err error) bool {
	_, newer := errors.AsType[*message.NewerError](err)
	return newer
}

func badf(format string, args ...any) error {
	return &BadMessageError{Reason: fmt.Sprintf(format, args...)}
}

// Receive authenticates messages and stores them, in one transaction. It returns a
// verdict on each: nil if it may now be deleted from the link, else [ErrNotMessage] or a
// [*BadMessageError]. Messages may come in any order, and any number of times.
func (s *Site) Receive(ctx context.Context, messages [][]byte) (verdicts []error, err error) {
	verdicts = make([]error, len(messages))
	var wanted bool
	err = s.read(func() (err error) {
		wanted, err = s.gate().screen(messages, verdicts)
		return err
	})
	if err != nil {
		return nil, err
	} else if !wanted {
		return verdicts, nil
	}
	err = s.write(ctx, func() error {
		in := &intake{Site: s, peerings: map[string]*peering{}, early: map[store.Stream]*amount{}}
		for i, data := range messages {
			m, verdict, err := s.gate().unseal(data, false)
			if verdict != nil && err == nil {
				m, verdict, err = s.gate().reconsider(data, verdict)
			}
			if verdicts[i] = verdict; m != nil {
				err = in.hear(m)
			}
			if err != nil {
				return err
			}
		}
		return in.close()
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

// A gate opens the messages that are authentic, and gives a verdict on the others.
type gate struct{ *Site }

func (s *Site) gate() gate { return gate{s} }

// screen fills in verdicts until it meets a message that may have to be stored, and reports whether it did.
// It only reads, so that a stranger's file cannot make a run wait for the write lock.
func (door gate) screen(messages [][]byte, verdicts []error) (wanted bool, err error) {
	for i, data := range messages {
		if _, verdicts[i], err = door.unseal(data, false); verdicts[i] == nil || err != nil {
			return true, err
		}
		e, _ := Inspect(data) // One that is unreadable has no sender, and so no invitation.
		kept, err := door.store.Invitation(e.Sender)
		if err != nil {
			return false, err
		}
		if kept != nil && len(kept.Secret) == len(invitation.Secret{}) {
			if _, refusal := (*invitation.Secret)(kept.Secret).Open(data); refusal == nil || isNewer(refusal) {
				return true, nil
			}
		}
	}
	return false, nil
}

// unseal opens a message to this site or, if either will do, from it. It returns the message or a verdict.
func (door gate) unseal(data []byte, either bool) (m *message.Message, verdict, err error) {
	e, verdict := message.ReadEnvelope(data)
	if verdict != nil {
		return nil, verdictOf(verdict), nil
	}
	here, peer := door.catalog().Site, e.Sender
	if either && e.Sender == here {
		peer = e.Recipient
	} else if e.Recipient != here {
		return nil, badf("it is for the site %s, and this is %s: move it to the inbox of %[1]s", e.Recipient, here), nil
	}
	key, err := door.store.Key(peer)
	switch {
	case err != nil:
		return nil, nil, err
	case key == nil:
		return nil, badf("%s is not a peer of %s: it was revoked, or belongs to another installation", peer, here), nil
	}
	m, verdict = message.Open(data, key)
	if errors.Is(verdict, message.ErrOtherKey) {
		verdict, err = door.otherKey(peer)
		return nil, verdict, err
	} else if verdict != nil {
		return nil, verdictOf(verdict), nil
	}
	// The consolidated site's messages may overtake its word of a new channel. A remote's cannot.
	if p := door.catalog().Peer(peer); m.Sender != here && m.Channel != MainChannel && !p.Consolidated {
		if g, err := door.peering(p); err != nil || g.stream(m.Channel) == nil {
			return nil, badf("it is on the channel %s, which %s was never given", m.Channel, peer), err
		}
	}
	return m, nil, nil
}
