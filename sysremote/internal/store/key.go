package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
)

// Keys have a table of their own, so that looking at SYSREMOTEUSER shows no secret.
var keyTable = engine.ControlTable{
	Name: "sysremotekey", Key: []string{"user_name"},
	Columns: []engine.ControlColumn{text("user_name"), blob("secret"), integer("pending")},
}

// PeerKeys stores the key that is shared with each peer.
type PeerKeys struct{ conn }

// Get returns the key shared with a peer, or nil if it has none.
func (s PeerKeys) Get(peer string) (*message.Key, error) {
	row, err := s.one("SELECT secret FROM sysremotekey WHERE user_name = ?", change.String(peer))
	if row == nil {
		return nil, err
	}
	return readKey(&wrapper{db: s.db}, row[0])
}

// Add stores the key of a peer that has none.
func (s PeerKeys) Add(peer string, key message.Key) error {
	wrapped, err := s.wrap(key[:])
	if err != nil {
		return err
	}
	return s.exec("INSERT INTO sysremotekey VALUES(?, ?, 0)", change.String(peer), wrapped)
}

// Pending reports whether a remote's extraction or invitation was left unfinished, so that it may never have got its key.
func (s PeerKeys) Pending(peer string) (bool, error) {
	row, err := s.one("SELECT pending FROM sysremotekey WHERE user_name = ?", change.String(peer))
	return row != nil && row[0].Int() != 0, err
}

// SetPending records whether the remote may lack its key.
func (s PeerKeys) SetPending(peer string, pending bool) error {
	return s.exec("UPDATE sysremotekey SET pending = ? WHERE user_name = ?", change.Bool(pending), change.String(peer))
}

// Replace stores another key for a peer that has one, and forgets any exchange that the former has authenticated.
func (s PeerKeys) Replace(peer string, key message.Key) error {
	if err := s.exec("DELETE FROM sysremotenewkey WHERE user_name = ?", change.String(peer)); err != nil {
		return err
	}
	return s.setSecret(keyTable.Name, peer, key[:])
}

// Peers returns those that have a key.
func (s PeerKeys) Peers() (map[string]bool, error) {
	return s.names("SELECT user_name FROM sysremotekey")
}

// All returns each peer's key.
func (s PeerKeys) All() (map[string]*message.Key, error) {
	stored, err := s.secrets(keyTable.Name)
	keys, w := map[string]*message.Key{}, &wrapper{db: s.db}
	for peer, secret := range stored {
		if keys[peer], err = readKey(w, change.String(secret)); err != nil {
			return nil, err
		}
	}
	return keys, err
}

func readKey(w *wrapper, stored change.Value) (*message.Key, error) {
	secret, err := w.unwrap(stored)
	if err != nil {
		return nil, err
	}
	key := new(message.Key)
	copy(key[:], secret)
	return key, nil
}
