package transport

import (
	"strconv"
	"strings"

	"github.com/emersion/go-sasl"
)

const xoauth2 = "XOAUTH2"

// A mailAccount logs in to an SMTP or IMAP server.
type mailAccount struct {
	account
	tokens *tokenSource // nil without OAuth
}

// usesToken leaves a server that has no OAuth to the password, if there is one.
func (a mailAccount) usesToken(offers func(mechanism string) bool) bool {
	return a.tokens != nil && (a.password == "" || offers(xoauth2) || offers(sasl.OAuthBearer))
}

func (a mailAccount) errLogin(err error) *Error {
	refused := errLogin(err)
	if a.tokens != nil {
		refused.Remedy = "check the user name in the URL, the scopes in the link's oauth, and that the account may use SMTP and IMAP"
	}
	return refused
}

func errOnlyOAuth() *Error {
	return newServerError(Refused, "the server takes no password, only OAuth", "give the link an oauth section")
}

func (a mailAccount) logInByToken(mon *ioMonitor, offers func(mechanism string) bool, authenticate func(sasl.Client) error) error {
	if !offers(xoauth2) && !offers(sasl.OAuthBearer) {
		return newServerError(Refused, "the server takes no OAuth token", "give the link a password")
	}
	token, err := a.tokens.get(mon)
	if err != nil {
		return err
	}
	client := tokenClient{mechanism: xoauth2, first: []byte("user=" + a.user + "\x01auth=Bearer " + token + "\x01\x01"), giveUp: []byte{}}
	if !offers(xoauth2) {
		port, _ := strconv.Atoi(a.port)
		user := strings.NewReplacer("=", "=3D", ",", "=2C").Replace(a.user)
		client.mechanism, client.first, err = sasl.NewOAuthBearerClient(
			&sasl.OAuthBearerOptions{Username: user, Token: token, Host: a.host, Port: port}).Start()
		client.giveUp = []byte{1}
	}
	if err == nil {
		err = authenticate(client)
	}
	if err == nil {
		return nil
	}
	a.tokens.forget()
	if failed := classify(err); failed.Kind != Other || !mon.connectionLost.Load() {
		return withoutSecrets(failed, token)
	}
	return err
}

// A tokenClient sends a bearer token. Any challenge is a refusal, which the server completes once it has been answered.
type tokenClient struct {
	mechanism     string
	first, giveUp []byte
}

func (c tokenClient) Start() (mechanism string, first []byte, err error) {
	return c.mechanism, c.first, nil
}

func (c tokenClient) Next([]byte) ([]byte, error) { return c.giveUp, nil }
