package message

import (
	"crypto/rand"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"
)

// A Promotion says that a standby has taken the place of the top of its tree.
type Promotion struct {
	// Term rises with each promotion, and is no less than its time in Unix milliseconds.
	Term int64 `json:"term"`
	// Address is the standby's inbox.
	Address string `json:"address"`
}

// ForStandby returns the key that a standby is to share with the remote whose key this is. The remote works it out by
// itself, and the standby learns nothing of k. withdrawn is how often a site of that name has lost its right to take over.
func (k *Key) ForStandby(name string, withdrawn int64) Key {
	return Key(k.Sign(fmt.Sprintf("standby %s %d", name, withdrawn)))
}

// Wrap encrypts a secret that has to lie in the log.
func (k *Key) Wrap(secret []byte) []byte {
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	rand.Read(nonce)
	return k.wrapping().cipher().Seal(nonce, nonce, secret, nil)
}

// Unwrap undoes [Key.Wrap], and reports false if another key was used for that.
func (k *Key) Unwrap(wrapped []byte) (secret []byte, ok bool) {
	if len(wrapped) < chacha20poly1305.NonceSizeX {
		return nil, false
	}
	secret, err := k.wrapping().cipher().Open(nil, wrapped[:chacha20poly1305.NonceSizeX], wrapped[chacha20poly1305.NonceSizeX:], nil)
	return secret, err == nil
}

func (k *Key) wrapping() *Key { return new(Key(k.Sign("wrap"))) }
