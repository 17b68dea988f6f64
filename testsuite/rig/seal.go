package rig

import (
	"crypto/hmac"
	"crypto/sha256"
	"os"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

// Reseal rewrites a message in the site's inbox as only a holder of the key could, by docs/internals/format.md.
// The site must be a SQLite remote. edit may change the envelope in place, and returns the report and the payload.
func (s *Site) Reseal(path string, edit func(envelope, body []byte) []byte) {
	s.net.Helper()
	data, err := os.ReadFile(path)
	s.net.Must(err)
	mac := hmac.New(sha256.New, []byte(s.Value("SELECT secret FROM sysremotekey")))
	mac.Write([]byte("seal"))
	aead, err := chacha20poly1305.NewX(mac.Sum(nil))
	s.net.Must(err)

	const firstName, names, countsAndKeyID = 10, 3, 4*8 + 4
	end := firstName
	for range names {
		end += 1 + int(data[end])
	}
	end += countsAndKeyID
	head, nonce := data[:end], data[end:end+aead.NonceSize()]
	body, err := aead.Open(nil, nonce, data[end+len(nonce):], head)
	s.net.Must(err)
	body = edit(head, body)
	s.net.Must(os.WriteFile(path, aead.Seal(slices.Concat(head, nonce), nonce, body, head), 0o600))
}
