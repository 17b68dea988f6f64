package inbox

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// An acceptance is an invited remote's first message. It is sealed by means of the invitation, and carries the remote's own key.
type acceptance struct {
	remote     *catalog.Peer
	invitation *store.Invitation
	key        message.Key
	// unreadable is set if it is authentic, but this program cannot read it.
	unreadable error
}

// asAcceptance returns nil unless the invitation of the message's sender opens it.
func asAcceptance(tx *site.ControlTx, data []byte) (*acceptance, error) {
	e, _ := Inspect(data) // One that is unreadable has no sender, and so no invitation.
	remote := tx.Catalog().Peer(e.Sender)
	if remote == nil || remote.Consolidated || e.Recipient != tx.Catalog().Site {
		return nil, nil
	}
	invited, err := tx.Store.Invitations.Get(remote.Name)
	if invited == nil || len(invited.Secret) != len(invitation.Secret{}) {
		return nil, err
	}
	key, err := (*invitation.Secret)(invited.Secret).Open(data)
	if err != nil && !isNewer(err) {
		return nil, nil
	}
	return &acceptance{remote: remote, invitation: invited, key: key, unreadable: err}, nil
}

// tryAcceptance looks again at a message that was refused. If it is the acceptance
// that counts, it is returned as a probe, since its sender waits for an answer.
func tryAcceptance(tx *site.ControlTx, data []byte, refusal error) (m *message.Message, verdict, err error) {
	a, err := asAcceptance(tx, data)
	if a == nil {
		return nil, refusal, err
	} else if a.unreadable != nil {
		return nil, verdictOf(a.unreadable), nil
	}
	if counts, err := a.record(tx); err != nil {
		return nil, nil, err
	} else if !counts {
		return nil, &BadMessageError{Reason: peers.SecondJoin(a.remote)}, nil
	}
	// It says nothing of the sender's release, so it repeats what is known.
	return &message.Message{
		Sender: a.remote.Name, Channel: catalog.MainChannel, Report: offsets.Report{Probe: true}, Upgraded: a.remote.Said.Upgraded,
	}, nil, nil
}

// record makes the key of the first acceptance the remote's for good, and reports whether this has that key.
func (a *acceptance) record(tx *site.ControlTx) (counts bool, err error) {
	name := a.remote.Name
	if a.invitation.Accepted {
		if known, err := peers.Key(tx, name); err != nil || *known == a.key {
			return true, err
		}
		a.invitation.Refused++
		return false, tx.Store.Invitations.Set(name, a.invitation)
	}
	if err := tx.Store.PeerKeys.Replace(name, a.key); err != nil {
		return false, err
	}
	a.invitation.Accepted = true
	tx.Logger.Infof("%s has accepted its invitation, and is sent its first load.", name)
	return true, tx.Store.Invitations.Set(name, a.invitation)
}
