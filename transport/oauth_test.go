package transport_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

// withOAuth gives the settings a token service, and no password. answer returns a status and JSON.
func withOAuth(t *testing.T, s transport.Settings, answer func(*http.Request) (int, string)) transport.Settings {
	service := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := answer(r)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(service.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: service.Certificate().Raw})
	s.CAFile = write(t, filepath.Join(t.TempDir(), "ca.pem"), read(t, s.CAFile)+string(certificate))
	s.Password, s.OAuth = "", &transport.OAuth{TokenURL: service.URL + "/token", ClientID: "agent", Scopes: []string{"imap", "smtp"},
		ClientSecret: func() (string, error) { return "client-secret", nil }}
	return s
}

func refreshTokenIn(token *string) func(func(string) (string, error)) error {
	return func(use func(string) (string, error)) error {
		next, err := use(*token)
		if err == nil {
			*token = next
		}
		return err
	}
}

func TestOAuthSendsAndReceivesWithOneToken(t *testing.T) {
	onEach(t, []kind{mailKind, mailsKind}, func(t *testing.T, p place) {
		var requests atomic.Int64
		s := withOAuth(t, p.shop, func(r *http.Request) (int, string) {
			requests.Add(1)
			if r.PostFormValue("grant_type")+" "+r.PostFormValue("refresh_token")+" "+r.PostFormValue("scope") != "refresh_token first imap smtp" {
				return http.StatusBadRequest, `{"error": "invalid_grant"}`
			}
			return http.StatusOK, `{"access_token": "` + servers.Setting(t, "MAIL_TOKEN") + `", "refresh_token": "second", "expires_in": 3600}`
		})
		token := "first"
		s.OAuth.RefreshToken = refreshTokenIn(&token)
		shop := open(t, s)
		must(t, shop.Put(t.Context(), p.address, "a.msg", []byte("x")))
		wantContent(t, shop, p.address, await(t, shop, p.address, 1)[0], []byte("x"))
		if token != "second" || requests.Load() != 1 {
			t.Errorf("kept %q after %d requests", token, requests.Load())
		}
	})
}

func TestOAuthByClientCredentials(t *testing.T) {
	for mechanism, want := range map[string]string{"XOAUTH2": "user=hq\x01auth=Bearer good\x01\x01", "OAUTHBEARER": "n,a=hq,\x01host=127.0.0.1\x01"} {
		s := withOAuth(t, strictSMTP(t, "AUTH LOGIN "+mechanism, func(_ *dialogue, request string) string {
			sent, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(request, mechanism+" "))
			if strings.HasPrefix(string(sent), want) && strings.HasSuffix(string(sent), "auth=Bearer good\x01\x01") {
				return "235 In"
			}
			return "535 No"
		}), func(r *http.Request) (int, string) {
			if _, secret, _ := r.BasicAuth(); secret != "client-secret" || r.PostFormValue("grant_type") != "client_credentials" {
				return http.StatusUnauthorized, `{"error": "invalid_client"}`
			}
			return http.StatusOK, `{"access_token": "good"}`
		})
		must(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil))
	}
}

func TestOAuthFailuresAreToldApartAndShowNoSecret(t *testing.T) {
	refusing := func(d *dialogue, request string) string {
		d.challenge(`{"status": "401"}`)
		return "535 access-secret is no good in " + request
	}
	for _, c := range []struct {
		status        int
		body, mention string
		want          transport.Kind
	}{
		{http.StatusBadRequest, `{"error": "invalid_grant", "error_description": "refresh-secret/1 has expired"}`, "sign in again", transport.Refused},
		{http.StatusBadRequest, `{"error": "x", "error_description": "refresh_token=refresh-secret%2F1 Basic YWdlbnQ6Y2xpZW50LXNlY3JldA=="}`,
			"refresh_token=*** Basic ***", transport.Refused},
		{http.StatusUnauthorized, `you sent client-secret`, "client_id", transport.Refused},
		{http.StatusTemporaryRedirect, ``, "307", transport.Refused},
		{http.StatusServiceUnavailable, ``, "503", transport.Unreachable},
		{http.StatusOK, `<html>`, "token_url", transport.WrongAddress},
		{http.StatusOK, `{"access_token": "access-secret"}`, "*** is no good in XOAUTH2 ***", transport.Refused},
	} {
		s, token := withOAuth(t, strictSMTP(t, "AUTH XOAUTH2", refusing), func(*http.Request) (int, string) { return c.status, c.body }), "refresh-secret/1"
		s.OAuth.RefreshToken = refreshTokenIn(&token)
		err := open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil)
		if wantKind(t, err, c.want, c.mention); strings.Contains(err.Error(), "-secret") {
			t.Errorf("shown: %v", err)
		}
	}
}

func TestOAuthNeedsTLS(t *testing.T) {
	_, s := plainMail(t, nil)
	s.Password, s.AllowCleartext = "", false
	s.OAuth = &transport.OAuth{TokenURL: "http://" + silentServer(t), ClientID: "agent"}
	_, err := transport.Open(s)
	wantKind(t, err, transport.Refused, "token_url", "allow_cleartext")
	s.OAuth.TokenURL = strings.Replace(s.OAuth.TokenURL, "http", "https", 1)
	wantStepsToFail(t, s, transport.Refused, "no TLS")
}
