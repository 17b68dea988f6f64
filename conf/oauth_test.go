package conf

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const oauthLink = "links:\n- url: smtp://shop@example.org\n  oauth:\n    token_url: https://example.org/token\n    client_id: agent\n    "

// replaceToken plays a run whose service appends to the token, and returns the one that the run presented.
func replaceToken(t *testing.T, file string, env words) (presented string) {
	t.Helper()
	err := mustLoad(t, file, env, nil).Links[0].Settings.OAuth.RefreshToken(func(present string) (string, error) {
		presented = present
		return present + "+", nil
	})
	if err != nil {
		t.Error(err)
	}
	return presented
}

func TestReplacedRefreshTokenIsKeptUntilAnotherIsConfigured(t *testing.T) {
	for _, source := range []string{"refresh_token: TOKEN", "refresh_token_env: T", "refresh_token_file: token"} {
		dir := t.TempDir()
		for _, token := range []string{"first", "second"} {
			file, env := write(t, dir, "site.yaml", oauthLink+strings.Replace(source, "TOKEN", token, 1)), words{"T": token}
			write(t, dir, "token", token+"\r\n")
			var runs sync.WaitGroup
			for range 4 {
				runs.Go(func() { replaceToken(t, file, env) })
			}
			runs.Wait()
			if got := replaceToken(t, file, env); got != token+"++++" {
				t.Errorf("%s: presented %q", source, got)
			}
		}
		kept, _ := filepath.Glob(filepath.Join(dir, "dbremote-*.token"))
		if inOwnFile := strings.Contains(source, "_file"); inOwnFile != (kept == nil) {
			t.Errorf("%s: made %q", source, kept)
		}
		for _, path := range kept {
			if info, err := os.Stat(path); err != nil || filepath.Separator == '/' && info.Mode()&0o007 != 0 {
				t.Errorf("%s: %v, %v", source, info.Mode(), err)
			}
		}
	}
}

func TestReplacedRefreshTokenIsPrivateUnlessSharedWithAGroup(t *testing.T) {
	for before, others := range map[os.FileMode]os.FileMode{0o644: 0, 0o640: 0o040} {
		dir := t.TempDir()
		token := write(t, dir, "token", "first")
		if err := os.Chmod(token, before); err != nil {
			t.Fatal(err)
		}
		replaceToken(t, write(t, dir, "site.yaml", oauthLink+"refresh_token_file: token"), nil)
		if info, err := os.Stat(token); err != nil || filepath.Separator == '/' && info.Mode()&0o077 != others {
			t.Errorf("%v became %v, %v", before, info.Mode(), err)
		}
	}
}

func TestOAuthByClientCredentials(t *testing.T) {
	for _, scopes := range []string{"[a, b]", "a b"} {
		file := write(t, t.TempDir(), "site.yaml", oauthLink+"Client_Secret_Env: S\n    scopes: "+scopes)
		oauth := mustLoad(t, file, words{"S": "hunter22"}, nil).Links[0].Settings.OAuth
		secret, err := oauth.ClientSecret()
		if secret != "hunter22" || err != nil || oauth.RefreshToken != nil || !slices.Equal(oauth.Scopes, []string{"a", "b"}) {
			t.Errorf("got %+v, %q and %v", oauth, secret, err)
		}
	}
}

func TestMistakesInOAuthAreNamed(t *testing.T) {
	for text, want := range (words{
		oauthLink:                            "needs a refresh_token",
		oauthLink + "refresh_tokn: hunter22": `did you mean "refresh_token"`,
		oauthLink + "refresh_token: 0123":    "put it in quotes",
		oauthLink + "client_secret: hunter22\n    client_secret_env: S": "only one of",
		"links: [{oauth: hunter22}]":                                    "must have keys",
		"links: [{oauth: {refresh_token: hunter22}}]":                   "needs a token_url",
		"links: [{client_secret: hunter22}]":                            "belongs to a link's oauth",
	}) {
		_, err := load(write(t, t.TempDir(), "site.yaml", text), nil, nil)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
