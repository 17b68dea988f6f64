package store

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// wrappedMark starts a secret that is stored encrypted. Others are stored as they are.
const wrappedMark = "wrapped1:"

var errWrappingKey = errors.New("the keys to the peers' messages cannot be read, since the sequences sysremotewrap* were lost or " +
	"reset: restore their values from a backup, or make the site anew")

// A wrapper encrypts secrets where other tools may copy the control tables. It serves for one transaction.
type wrapper struct {
	db     engine.Control
	cipher cipher.AEAD
}

func (w *wrapper) load(create bool) error {
	holder, ok := w.db.(engine.KeyHolder)
	if !ok || w.cipher != nil {
		return nil
	}
	key, err := holder.WrappingKey(create)
	if key == nil || err != nil {
		return err
	}
	block, err := aes.NewCipher(key)
	if err == nil {
		w.cipher, err = cipher.NewGCMWithRandomNonce(block)
	}
	return err
}

func (s conn) wrap(secret []byte) (change.Value, error) {
	w := wrapper{db: s.db}
	if err := w.load(true); w.cipher == nil {
		return change.Bytes(secret), err
	}
	return change.Bytes(w.cipher.Seal([]byte(wrappedMark), nil, secret, nil)), nil
}

func (w *wrapper) unwrap(stored change.Value) ([]byte, error) {
	sealed, wrapped := strings.CutPrefix(stored.Bytes(), wrappedMark)
	if !wrapped {
		return []byte(sealed), nil
	}
	if err := w.load(false); err != nil {
		return nil, err
	} else if w.cipher == nil {
		return nil, errWrappingKey
	}
	secret, err := w.cipher.Open(nil, nil, []byte(sealed), nil)
	if err != nil {
		return nil, errWrappingKey
	}
	return secret, nil
}

// secrets returns each peer's in a table, as they are stored.
func (s conn) secrets(table string) (map[string]string, error) {
	all := map[string]string{}
	return all, s.db.Query("SELECT user_name, secret FROM "+table, nil, func(r change.Row) error {
		all[r[0].Bytes()] = r[1].Bytes()
		return nil
	})
}

func (s conn) setSecret(table, peer string, secret []byte) error {
	wrapped, err := s.wrap(secret)
	if err != nil {
		return err
	}
	return s.exec("UPDATE "+table+" SET secret = ? WHERE user_name = ?", wrapped, change.String(peer))
}
