package conf

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"example.org/dbremote/transport"
)

// readOAuth reads a link's oauth section. file is the configuration's.
func readOAuth(value any, file string, getenv func(string) string) (*transport.OAuth, error) {
	given, ok := value.(section)
	if !ok {
		return nil, errors.New("it must have keys, such as token_url and client_id")
	}
	values, oauth := maps.Clone(given), new(transport.OAuth)
	if list, isList := values["scopes"].([]any); isList {
		var scopes []string
		for _, scope := range list {
			text, err := scalarText(scope)
			if err != nil {
				return nil, errors.New("scopes: it takes a list of names")
			}
			scopes = append(scopes, text)
		}
		values["scopes"] = strings.Join(scopes, " ")
	}
	clientSecret, token := newSecret("client_secret", file, getenv), newSecret("refresh_token", file, getenv)
	settings := append([]setting{
		{key: "token_url", set: trimmed(&oauth.TokenURL)},
		{key: "client_id", set: trimmed(&oauth.ClientID)},
		{key: "scopes", set: func(text string) error { oauth.Scopes = strings.Fields(text); return nil }},
	}, append(clientSecret.settings(), token.settings()...)...)
	if err := applySection(settings, values, clientSecret.key, token.key); err != nil {
		return nil, err
	}
	for _, s := range []*secret{clientSecret, token} {
		if err := s.takeLiteral(values); err != nil {
			return nil, err
		}
	}
	switch {
	case oauth.TokenURL == "" || oauth.ClientID == "":
		return nil, errors.New("it needs a token_url and a client_id")
	case !clientSecret.isGiven() && !token.isGiven():
		return nil, fmt.Errorf("it needs a %s, or a %s to log in as the application", token.key, clientSecret.key)
	}
	if clientSecret.isGiven() {
		oauth.ClientSecret = clientSecret.read
	}
	if token.isGiven() {
		oauth.RefreshToken = refreshToken{token, file}.use
	}
	return oauth, nil
}
