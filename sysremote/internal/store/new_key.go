package store

import (
	"encoding/json"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
)

var newKeyTable = engine.ControlTable{
	Name: "sysremotenewkey", Key: []string{"user_name"},
	Columns: []engine.ControlColumn{text("user_name"), blob("secret"), integer("switching")},
}

// A KeyExchange is what a site keeps, beside the present key, about agreeing another with a peer.
type KeyExchange struct {
	// Private is the consolidated site's half while it waits for an answer. It was offered in Epoch, for the Request of that number.
	Private []byte `json:"private,omitempty"`
	Request int64  `json:"request,omitempty"`
	Epoch   int64  `json:"epoch,omitempty"`
	// Next is the key that a remote has agreed, until a message shows that the consolidated site has it too.
	Next *message.Key `json:"next,omitempty"`
	// Former is the key that was replaced. It is accepted while Retired is 0.
	Former *message.Key `json:"former,omitempty"`
	// Retired is when, by the peer's clock, it sealed the first message with the present key that has arrived.
	Retired int64 `json:"retired,omitempty"`
}

// Switching reports whether the peer is not yet known to seal with the present key.
func (x *KeyExchange) Switching() bool { return x.Former != nil && x.Retired == 0 }

// KeyExchanges stores one for each peer.
type KeyExchanges struct{ conn }

// Get returns a peer's, which is zero if there has been none.
func (s KeyExchanges) Get(peer string) (x KeyExchange, err error) {
	if *s.outdated {
		return x, nil
	}
	row, err := s.one("SELECT secret FROM sysremotenewkey WHERE user_name = ?", change.String(peer))
	if row == nil {
		return x, err
	}
	secret, err := (&wrapper{db: s.db}).unwrap(row[0])
	if err != nil {
		return x, err
	}
	err = json.Unmarshal(secret, &x)
	return x, err
}

// Set stores a peer's.
func (s KeyExchanges) Set(peer string, x KeyExchange) error {
	secret, _ := json.Marshal(x) // Plain values always encode.
	wrapped, err := s.wrap(secret)
	if err != nil {
		return err
	}
	return s.put(newKeyTable, change.Row{change.String(peer), wrapped, change.Bool(x.Switching() || x.Next != nil)})
}

// Switching returns the peers with which a key is agreed, and not yet known to be in use at both sites.
func (s KeyExchanges) Switching() (map[string]bool, error) {
	if *s.outdated {
		return nil, nil
	}
	return s.names("SELECT user_name FROM sysremotenewkey WHERE switching <> 0")
}
