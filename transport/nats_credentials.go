package transport

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// natsCredentials are a user's NKey, and the JWT that a credentials file has beside it.
type natsCredentials struct {
	key    nkeys.KeyPair
	public string
	jwt    string // empty for a bare seed
}

func readNATSCredentials(path string) (*natsCredentials, error) {
	text, err := readSettingFile("key_file", path)
	if err != nil {
		return nil, err
	}
	text = append(bytes.TrimSpace(text), '\n') // The parser needs each line ended.
	c := new(natsCredentials)
	if c.key, err = nkeys.ParseDecoratedUserNKey(text); err == nil {
		c.public, err = c.key.PublicKey()
	}
	if err == nil && bytes.Contains(text, []byte("JWT---")) {
		c.jwt, err = nkeys.ParseDecoratedJWT(text)
	}
	if err != nil {
		return nil, errSetting("key_file, which must be a NATS credentials file or a user's NKey seed", path, err)
	}
	return c, nil
}

// isBearer reports whether the JWT alone logs in. Otherwise only a signature does, and no secret is sent.
func (c *natsCredentials) isBearer() bool {
	_, rest, _ := strings.Cut(c.jwt, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	var claims struct {
		NATS struct {
			Bearer bool `json:"bearer_token"`
		} `json:"nats"`
	}
	return json.Unmarshal(payload, &claims) == nil && claims.NATS.Bearer
}

func (c *natsCredentials) apply(options *nats.Options) {
	if options.SignatureCB = c.key.Sign; c.jwt == "" {
		options.Nkey = c.public
	} else {
		options.UserJWT = func() (string, error) { return c.jwt, nil }
	}
}
