package store

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var invitationTable = engine.ControlTable{
	Name: "sysremoteinvitation", Key: []string{"user_name"},
	Columns: []engine.ControlColumn{text("user_name"), integer("loaded"), blob("secret"), integer("accepted"), integer("refused")},
}

// An Invitation is the state of a join, as the consolidated site or the invited remote keeps it.
type Invitation struct {
	// Loaded is the commit that ends the first load, or 0 until that is all in the log.
	Loaded offsets.Offset
	// Secret opens acceptances at the consolidated site. At the remote it is the sealed acceptance.
	Secret []byte
	// Accepted is set at the consolidated site once the load may be sent.
	Accepted bool
	// Refused counts the acceptances of other databases than the first.
	Refused int64
}

// Invitations stores how far each invited peer has come in joining.
type Invitations struct{ conn }

// Get returns a peer's invitation, or nil if the remote was extracted instead.
func (s Invitations) Get(peer string) (*Invitation, error) {
	row, err := s.one("SELECT loaded, secret, accepted, refused FROM sysremoteinvitation WHERE user_name = ?", change.String(peer))
	if row == nil {
		return nil, err
	}
	secret, err := (&wrapper{db: s.db}).unwrap(row[1])
	return &Invitation{
		Loaded: offsets.Offset(row[0].Int()), Secret: secret, Accepted: row[2].Int() != 0, Refused: row[3].Int(),
	}, err
}

// Set adds or replaces a peer's invitation.
func (s Invitations) Set(peer string, i *Invitation) error {
	secret, err := s.wrap(i.Secret)
	if err != nil {
		return err
	}
	return s.put(invitationTable,
		change.Row{change.String(peer), change.Int(i.Loaded), secret, change.Bool(i.Accepted), change.Int(i.Refused)})
}

// Peers returns the peers that are known through an invitation.
func (s Invitations) Peers() (map[string]bool, error) {
	return s.names("SELECT user_name FROM sysremoteinvitation")
}

// Unaccepted returns the remotes whose acceptance has not arrived.
func (s Invitations) Unaccepted() (map[string]bool, error) {
	return s.names("SELECT user_name FROM sysremoteinvitation WHERE accepted = 0")
}

// Drop forgets a peer's invitation.
func (s Invitations) Drop(peer string) error {
	return s.exec("DELETE FROM sysremoteinvitation WHERE user_name = ?", change.String(peer))
}
