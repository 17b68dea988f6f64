package peers

import (
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A JoinStage is how far an invited remote has come. It is empty once the remote has its first load.
type JoinStage string

const (
	// Invited means that the invitation is not known to be accepted.
	Invited JoinStage = "invited"
	// Loading means that the first load is on its way.
	Loading JoinStage = "loading"
)

// JoinStage returns the stage, and the invitation if the two sites know each other through one.
func (p *State) JoinStage(tx *site.ControlTx) (JoinStage, *store.Invitation, error) {
	invited, err := tx.Store.Invitations.Get(p.Name)
	if invited == nil {
		return "", nil, err
	}
	accepted := invited.Accepted
	if p.Consolidated {
		// Any message that opens with our own key proves that the acceptance has arrived.
		accepted = p.Main().ReceiveCount > 0 || len(invited.Secret) == 0
	}
	switch {
	case !accepted:
		return Invited, invited, nil
	case p.appliedByRemote() < invited.Loaded:
		return Loading, invited, nil
	}
	return "", invited, nil
}
