package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// OAuth says how a mail link gets its access tokens. Its secrets are asked for each time that they are needed.
type OAuth struct {
	TokenURL, ClientID string
	Scopes             []string
	// ClientSecret is nil for a client that has none.
	ClientSecret func() (string, error)
	// RefreshToken calls use with the present refresh token, and keeps the one that use returns, since the service may
	// have replaced it. No other call may use the same token meanwhile. If it is nil, the client's own credentials are used.
	RefreshToken func(use func(present string) (next string, err error)) error
}

// defaultTokenLife is how long an access token is used if the service does not say.
const defaultTokenLife = 5 * time.Minute

// A tokenSource keeps the access token that all sessions of a link share.
type tokenSource struct {
	OAuth
	tls *tls.Config

	mu    sync.Mutex
	token *oauth2.Token
}

func newTokenSource(s Settings) (*tokenSource, error) {
	at, err := url.Parse(s.OAuth.TokenURL)
	switch {
	case err != nil || at.Hostname() == "" || at.Scheme != "https" && at.Scheme != "http":
		return nil, newError(WrongAddress, "oauth: token_url is missing or malformed", "write it as https://HOST/PATH")
	case at.Scheme == "http" && !s.AllowCleartext:
		return nil, newError(Refused, "oauth: token_url has no TLS", "use https:, or set allow_cleartext: true to send the secrets unprotected")
	}
	config, err := newTLS(at.Hostname(), s.CAFile)
	if err != nil {
		return nil, err
	}
	// ca_file may be meant for the mail servers alone.
	if byFile := config.VerifyConnection; byFile != nil {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if byFile(state) == nil {
				return nil
			}
			return verifyChain(state.PeerCertificates, nil, at.Hostname())
		}
	}
	return &tokenSource{OAuth: *s.OAuth, tls: config}, nil
}

func (t *tokenSource) get(mon *ioMonitor) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.token.Valid() {
		if err := t.renew(mon); err != nil {
			return "", err
		}
	}
	return t.token.AccessToken, nil
}

// forget drops a token that a server has refused.
func (t *tokenSource) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.token = nil
}

func (t *tokenSource) renew(mon *ioMonitor) (err error) {
	config := clientcredentials.Config{TokenURL: t.TokenURL, ClientID: t.ClientID, Scopes: t.Scopes}
	if t.ClientSecret != nil {
		config.ClientSecret, err = t.ClientSecret()
	}
	var token *oauth2.Token
	switch {
	case err != nil:
	case t.RefreshToken == nil:
		token, err = t.request(mon, config)
	default:
		err = t.RefreshToken(func(present string) (string, error) {
			// Package oauth2's own way of refreshing leaves out the scopes, by which Microsoft picks the service.
			config.EndpointParams = url.Values{"grant_type": {"refresh_token"}, "refresh_token": {present}}
			if token, err = t.request(mon, config); err != nil {
				return "", err
			}
			return cmp.Or(token.RefreshToken, present), nil
		})
	}
	if _, known := errors.AsType[*Error](err); known {
		return err
	} else if err != nil {
		return newServerError(WrongAddress, "oauth: "+err.Error(), "correct that, and run again")
	}
	if t.token = token; token.Expiry.IsZero() {
		token.Expiry = time.Now().Add(defaultTokenLife)
	}
	return nil
}

func (t *tokenSource) request(mon *ioMonitor, config clientcredentials.Config) (*oauth2.Token, error) {
	ctx := context.WithValue(mon.ctx, oauth2.HTTPClient, &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: httpDialer(mon), TLSClientConfig: t.tls, DisableKeepAlives: true},
		// A redirection would take the secrets elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	// Microsoft and Google document the secret in the form. Other services take it only in the header.
	config.AuthStyle = oauth2.AuthStyleInParams
	token, err := config.Token(ctx)
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if refused && config.ClientSecret != "" && (refusal.ErrorCode == "invalid_client" || refusal.Response.StatusCode == http.StatusUnauthorized) {
		config.AuthStyle = oauth2.AuthStyleInHeader
		token, err = config.Token(ctx)
	}
	if err != nil {
		return nil, withoutSecrets(tokenError(err), config.ClientSecret, config.EndpointParams.Get("refresh_token"))
	}
	return token, nil
}

func tokenError(err error) *Error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		failed := classify(err)
		if mentions(err.Error(), "cannot fetch token") { // The answer was cut short, and the cause is given only as text.
			failed = errLost(err)
		} else if failed.Kind == Other {
			failed = newServerError(WrongAddress, "the answer holds no token", "check token_url").withDetail(err)
		}
		failed.Cause = "the token service: " + failed.Cause
		return failed
	}
	// The rest of the answer is left out, as it may repeat the request.
	said, status := fmt.Errorf("%s %s %s", refusal.Response.Status, refusal.ErrorCode, refusal.ErrorDescription), refusal.Response.StatusCode
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		refusal.ErrorCode == "temporarily_unavailable":
		return newServerError(Unreachable, "the token service cannot answer now", "try again later").withDetail(said)
	case refusal.ErrorCode == "invalid_grant":
		return newServerError(Refused, "the token service refused the refresh token",
			"sign in again, and give the link's oauth the new refresh_token").withDetail(said)
	}
	return newServerError(Refused, "the token service refused the request",
		"check token_url, client_id, client_secret and scopes in the link's oauth").withDetail(said)
}
