package transport

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
)

const blanked = "***"

// withoutSecrets blanks the secrets out of what a server said. It may repeat a request, which has them URL-encoded or in base64.
func withoutSecrets(e *Error, secrets ...string) *Error {
	for _, secret := range secrets {
		// Blanking out a very short password would give it away and garble the rest.
		if len(secret) <= 3 {
			continue
		}
		blank := strings.NewReplacer(secret, blanked, url.QueryEscape(secret), blanked).Replace
		e.detail = regexp.MustCompile(`[A-Za-z0-9+/]{6,}={0,2}`).ReplaceAllStringFunc(blank(e.detail), func(word string) string {
			if decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(word, "=")); blank(string(decoded)) != string(decoded) {
				return blanked
			}
			return word
		})
	}
	return e
}
