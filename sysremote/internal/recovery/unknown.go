package recovery

import (
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A restored site cannot authenticate a remote that was made after the backup. Anybody could write such a remote's messages,
// so they count as a problem only just after a restore. Later the remote has one of its own, as it gets no answer.
const (
	unknownFor = 7 * 24 * time.Hour
	maxUnknown = 100
)

// unknownSenders holds what a site has noted of them.
type unknownSenders struct {
	// restored is set if the site was restored lately.
	restored       bool
	noted, revoked []string
}

func readUnknown(tx *site.ControlTx) (u unknownSenders, err error) {
	if tx.Outdated() {
		return u, nil
	}
	notes, err := tx.Store.Notes.Of(store.Restored, store.Revoked, store.Unknown)
	for _, n := range notes {
		switch {
		case n.Kind == store.Revoked:
			u.revoked = append(u.revoked, n.Name)
		case tx.Now().Sub(n.Time).Abs() > unknownFor:
		case n.Kind == store.Restored:
			u.restored = true
		default:
			u.noted = append(u.noted, n.Name)
		}
	}
	return u, err
}

func (u unknownSenders) isKnown(tx *site.ControlTx, name string) bool {
	p := tx.Catalog().Peer(name)
	return p != nil && p.Extracted || slices.Contains(u.revoked, name)
}

// IsNewlyUnknown reports whether [NoteUnknown] is due for the sender of a message to this site.
func IsNewlyUnknown(tx *site.ControlTx, sender string) (bool, error) {
	u, err := readUnknown(tx)
	return u.restored && !u.isKnown(tx, sender) && !slices.Contains(u.noted, sender) && len(u.noted) < maxUnknown, err
}

// NoteUnknown records a sender that may be a remote which the restore has made this site forget.
func NoteUnknown(tx *site.ControlTx, sender string) error {
	return tx.Store.Notes.Set(store.Note{Kind: store.Unknown, Name: sender, Time: tx.Now()})
}

// Unknown returns the recorded senders that have been neither made anew nor revoked.
func Unknown(tx *site.ControlTx) ([]string, error) {
	u, err := readUnknown(tx)
	return slices.DeleteFunc(u.noted, func(name string) bool { return u.isKnown(tx, name) }), err
}
