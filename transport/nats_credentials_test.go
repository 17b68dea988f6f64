package transport_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"example.org/dbremote/transport"
)

// testNKey makes one of the keys whose public halves the servers' script has.
func testNKey(t *testing.T, kind nkeys.PrefixByte) (key nkeys.KeyPair, public, seed string) {
	raw := sha256.Sum256([]byte(kind.String()))
	key, err := nkeys.FromRawSeed(kind, raw[:])
	must(t, err)
	public, err = key.PublicKey()
	must(t, err)
	encoded, err := key.Seed()
	must(t, err)
	return key, public, string(encoded)
}

// signedClaims is a JWT of NATS.
func signedClaims(t *testing.T, issuer, subject nkeys.PrefixByte, more string) string {
	key, by, _ := testNKey(t, issuer)
	_, of, _ := testNKey(t, subject)
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte(`{"typ":"JWT","alg":"ed25519-nkey"}`)) + "." +
		encode(fmt.Appendf(nil, `{"iss":%q,"sub":%q,"nats":{"type":%q,"version":2%s}}`, by, of, subject.String(), more))
	signature, err := key.Sign([]byte(text))
	must(t, err)
	return text + "." + encode(signature)
}

func credentialsFile(t *testing.T, jwt, seed string) string {
	return asPowerShellSaves(t, "-----BEGIN NATS USER JWT-----\n"+jwt+"\n------END NATS USER JWT------\n\n"+
		"-----BEGIN USER NKEY SEED-----\n"+seed+"\n------END USER NKEY SEED------")
}

func TestNATSCredentialsFile(t *testing.T) {
	const unlimited = `,"subs":-1,"data":-1,"payload":-1`
	_, _, seed := testNKey(t, nkeys.PrefixByteUser)
	p := natsPlace(t, "NATS_OPERATOR", "").with(func(s *transport.Settings) {
		s.Password, s.KeyFile = "", credentialsFile(t, signedClaims(t, nkeys.PrefixByteAccount, nkeys.PrefixByteUser, unlimited), seed)
	})
	deliver(t, p, nil)

	p.hq.KeyFile = credentialsFile(t, signedClaims(t, nkeys.PrefixByteOperator, nkeys.PrefixByteUser, unlimited), seed)
	wantStepsToFail(t, p.hq, transport.Refused, "refused the login")

	bearer := signedClaims(t, nkeys.PrefixByteAccount, nkeys.PrefixByteUser, `,"bearer_token":true`)
	p.hq.KeyFile = credentialsFile(t, bearer, seed)
	wantRefusedUnheard(t, p.hq, bearer, "allow_cleartext")
}

func TestNATSSeedAlone(t *testing.T) {
	_, _, seed := testNKey(t, nkeys.PrefixByteUser)
	p := natsKind.place(t)
	p.hq.Password, p.hq.AllowCleartext, p.hq.KeyFile = "", false, write(t, filepath.Join(t.TempDir(), "seed"), seed)
	deliver(t, p, nil)
	_, err := transport.Open(transport.Settings{URL: p.hq.URL, KeyFile: write(t, p.hq.KeyFile, seed[:40])})
	if wantKind(t, err, transport.WrongAddress, "key_file"); strings.Contains(err.Error(), seed[:40]) {
		t.Errorf("shown: %v", err)
	}
}
