package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"net/mail"
	netsmtp "net/smtp"
	"net/textproto"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

func dialSMTP(mon *ioMonitor, acct mailAccount, from *mail.Address) (*smtpSession, error) {
	s := &smtpSession{monitor: mon, from: from}
	err := s.greet(acct.account)
	if err == nil && acct.user != "" {
		err = s.logIn(acct)
	}
	return s, s.translateError(err)
}

func (s *smtpSession) greet(acct account) error {
	conn, err := acct.dial(s.monitor)
	if err != nil {
		return err
	}
	name := helloName(conn)
	if !acct.implicitTLS() {
		if conn, err = startSMTPTLS(conn, acct, name); err != nil {
			return err
		}
		conn = replay(strings.NewReader("220 ready\r\n"), conn)
	}
	s.replies = newSMTPReplies(conn)
	s.client = smtp.NewClient(s.replies)
	// The keywords may have any case, and the client knows only capitals.
	return s.replies.rewriting(strings.ToUpper, func() error { return s.client.Hello(name) })
}

// startSMTPTLS reads the greeting, and starts TLS if the server offers it. The client
// would do so under the name "localhost", at which some servers hang up.
func startSMTPTLS(conn net.Conn, acct account, name string) (net.Conn, error) {
	text := textproto.NewConn(newSMTPReplies(conn))
	exchange := func(command string, success int) (string, error) {
		if command != "" {
			if err := text.PrintfLine("%s", command); err != nil {
				return "", err
			}
		}
		_, reply, err := text.ReadResponse(success)
		if refusal, ok := errors.AsType[*textproto.Error](err); ok {
			err = &smtp.SMTPError{Code: refusal.Code, Message: refusal.Msg}
		}
		return reply, err
	}
	if _, err := exchange("", 220); err != nil {
		return nil, err
	}
	reply, err := exchange("EHLO "+name, 250)
	if refusal, ok := errors.AsType[*smtp.SMTPError](err); err != nil && (!ok || refusal.Code != 500 && refusal.Code != 502) {
		return nil, err
	}
	offersTLS := func(line string) bool { return strings.EqualFold(strings.TrimSpace(line), "STARTTLS") }
	if !slices.ContainsFunc(strings.Split(reply, "\n"), offersTLS) {
		return conn, acct.checkCleartext(errors.New("it does not name STARTTLS"))
	}
	if _, err := exchange("STARTTLS", 220); err != nil {
		return nil, err
	}
	secure := tls.Client(conn, acct.tls)
	return secure, secure.Handshake()
}

// helloName is this machine's full domain name or, if it has none, its address, as RFC 5321 asks.
func helloName(conn net.Conn) string {
	name, _ := os.Hostname()
	name = strings.ToLower(name)
	isFull := regexp.MustCompile(`^([a-z0-9][a-z0-9-]*\.)+[a-z]{2,}$`).MatchString(name)
	if isFull && !mentions(name+".", "localhost.", ".local.", ".localdomain.", ".lan.", ".home.", ".internal.") {
		return name
	}
	host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	if host, _, _ = strings.Cut(host, "%"); strings.Contains(host, ":") {
		host = "IPv6:" + host
	}
	return "[" + host + "]"
}

// offers also knows the form AUTH=LOGIN from before the standard.
func (s *smtpSession) offers(mechanism string) bool {
	for _, keyword := range []string{"AUTH", "AUTH=LOGIN", "AUTH=PLAIN"} {
		_, first, _ := strings.Cut(keyword, "=")
		if found, rest := s.client.Extension(keyword); found && slices.Contains(strings.Fields(first+" "+rest), mechanism) {
			return true
		}
	}
	return false
}

func (s *smtpSession) logIn(acct mailAccount) error {
	authenticate := func(how sasl.Client) error {
		rewrite := withoutPrompt
		if _, readsPrompt := how.(cramClient); readsPrompt {
			rewrite = nil
		}
		err := s.replies.rewriting(rewrite, func() error { return s.client.Auth(how) })
		if refusal, ok := errors.AsType[*smtp.SMTPError](err); ok && !refusal.Temporary() && !isSendingLimit(refusal) {
			return acct.errLogin(err)
		}
		return s.translateError(err)
	}
	switch {
	case acct.usesToken(s.offers):
		return acct.logInByToken(s.monitor, s.offers, authenticate)
	case s.offers(sasl.Plain):
		return authenticate(sasl.NewPlainClient("", acct.user, acct.password))
	case s.offers(sasl.Login):
		return authenticate(&loginClient{[]string{acct.user, acct.password}})
	case s.offers(cramMD5):
		return authenticate(cramClient{netsmtp.CRAMMD5Auth(acct.user, acct.password)})
	case s.offers(xoauth2), s.offers(sasl.OAuthBearer):
		return errOnlyOAuth()
	}
	return newServerError(Refused, "the server takes no password", "use its submission port, or leave the user out of the URL")
}

// A loginClient answers the two prompts of LOGIN in their order, since servers word them as they like.
type loginClient struct{ answers []string }

func (*loginClient) Start() (mechanism string, first []byte, err error) { return sasl.Login, nil, nil }

func (c *loginClient) Next([]byte) ([]byte, error) {
	if len(c.answers) == 0 {
		return nil, errLogin(errors.New("it asks for more than a user and a password"))
	}
	answer := append([]byte{}, c.answers[0]...) // To the client, nil would end the exchange.
	c.answers = c.answers[1:]
	return answer, nil
}

const cramMD5 = "CRAM-MD5"

type cramClient struct{ auth netsmtp.Auth }

func (cramClient) Start() (mechanism string, first []byte, err error) { return cramMD5, nil, nil }
func (c cramClient) Next(challenge []byte) ([]byte, error)            { return c.auth.Next(challenge, true) }
