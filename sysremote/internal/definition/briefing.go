package definition

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A Briefing is what a standby needs, besides the rows, to take the place of the top. It has the whole catalog, and so every statement.
type Briefing struct {
	Catalog *catalog.Catalog `json:"catalog"`
	// Keys holds the key that the standby is to share with each remote, as JSON that is wrapped with the standby's own key.
	Keys []byte `json:"keys"`
	// Origins says which changes the standby has with the rows that it has been sent so far, and those that come with this.
	Origins store.OriginsByChannel `json:"origins,omitempty"`
}

// AddBriefing completes a standby's definition, and returns what [BriefingDigest] does. For another remote it does nothing.
func (b *Builder) AddBriefing(def *Definition, remote *catalog.Peer) (digest string, err error) {
	if !remote.Standby {
		return "", nil
	}
	c := b.plan.Catalog()
	keys, err := usableKeys(b.store)
	if err != nil {
		return "", err
	}
	own, err := b.store.PeerKeys.Get(remote.Name)
	if own == nil {
		return "", err
	}
	derived := map[string][]byte{}
	for name, key := range keys {
		if name != remote.Name {
			derived[name] = new(key.ForStandby(remote.Name, c.Succession.Withdrawn[remote.Name]))[:]
		}
	}
	origins, err := b.store.Origins.Furthest("")
	if err != nil {
		return "", err
	}
	encoded, err := json.Marshal(derived)
	def.Briefing = &Briefing{Catalog: c, Keys: own.Wrap(encoded), Origins: origins}
	return digestOfBriefing(c, keys), err
}

// OpenKeys returns the keys by the names of the remotes. It reports false if the standby had another key when they were wrapped.
func (h *Briefing) OpenKeys(own *message.Key) (keys map[string]message.Key, ok bool) {
	var derived map[string][]byte
	if encoded, ok := own.Unwrap(h.Keys); !ok || json.Unmarshal(encoded, &derived) != nil {
		return nil, false
	}
	keys = map[string]message.Key{}
	for name, key := range derived {
		if len(key) == len(message.Key{}) {
			keys[name] = message.Key(key)
		}
	}
	return keys, true
}

// BriefingDigest changes whenever a standby must be sent another briefing.
func BriefingDigest(c *catalog.Catalog, control *store.Store) (string, error) {
	keys, err := usableKeys(control)
	return digestOfBriefing(c, keys), err
}

// usableKeys leaves out the remotes that have not accepted their invitations, and so have yet to choose a key.
func usableKeys(control *store.Store) (map[string]*message.Key, error) {
	keys, err := control.PeerKeys.All()
	if err != nil {
		return nil, err
	}
	unaccepted, err := control.Invitations.Unaccepted()
	for name := range unaccepted {
		delete(keys, name)
	}
	return keys, err
}

func digestOfBriefing(c *catalog.Catalog, keys map[string]*message.Key) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(c) // Plain values always encode.
	for _, p := range c.Peers {
		if key := keys[p.Name]; key != nil {
			_, _ = fmt.Fprintf(digest, "%s %x\n", p.Name, key.Sign("briefing"))
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}
