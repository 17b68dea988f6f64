package transport_test

import (
	"encoding/base64"
	"errors"
	"net"
	"strings"
	"testing"

	"example.org/dbremote/transport"
)

// strictSMTP starts a server that hangs up on "localhost", and announces its mechanisms as told.
// It hands login what follows AUTH, and sends its reply.
func strictSMTP(t *testing.T, announcement string, login func(d *dialogue, request string) string) transport.Settings {
	config, caFile := certify(t, "mail", nil)
	at := serve(t, func(conn net.Conn) {
		defer conn.Close()
		d := newDialogue(conn)
		for request := d.ask("220 Ready"); request != "" && request != "EHLO localhost"; {
			reply := "250 Ok"
			switch verb, rest, _ := strings.Cut(request, " "); verb {
			case "EHLO":
				reply = "250-mail\r\n250-StartTLS\r\n250 " + announcement
			case "STARTTLS":
				d.say("220 Go")
				d.secure(config)
				request, _ = d.ReadLine()
				continue
			case "AUTH":
				reply = login(d, rest)
			case "DATA":
				d.say("354 Go")
				_, _ = d.ReadDotBytes()
			}
			request = d.ask(reply)
		}
	})
	return transport.Settings{URL: "smtp://hq@" + at, Receive: "imap://" + at, From: "hq@links.test", Password: "secret", CAFile: caFile}
}

// challenge returns the client's answer, decoded.
func (d *dialogue) challenge(text string) string {
	answer, _ := base64.StdEncoding.DecodeString(d.ask("334 " + base64.StdEncoding.EncodeToString([]byte(text))))
	return string(answer)
}

func TestSMTPLoginWithAnyPrompts(t *testing.T) {
	for announcement, prompts := range map[string][2]string{
		"AUTH LOGIN": {"Username:", "Password:"}, "AUTH=LOGIN": {"User Name\x00", "Password\x00"}, "auth login": {"", "Kennwort"},
	} {
		s := strictSMTP(t, announcement, func(d *dialogue, request string) string {
			if request == "LOGIN" && d.challenge(prompts[0]) == "hq" && d.challenge(prompts[1]) == "secret" {
				return "235 In"
			}
			return "535 No"
		})
		must(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil))
	}
}

func TestSMTPLoginByCRAM(t *testing.T) {
	s := strictSMTP(t, "AUTH CRAM-MD5", func(d *dialogue, _ string) string {
		// The example of RFC 2195.
		if d.challenge("<1896.697170952@postoffice.reston.mci.net>") == "hq b913a602c7eda7a495b4e6e7334d3890" {
			return "235 In"
		}
		return "535 No"
	})
	s.Password = "tanstaaftanstaaf"
	must(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil))
}

func TestSMTPServerThatTakesNoPassword(t *testing.T) {
	s := strictSMTP(t, "AUTH XOAUTH2", nil)
	wantKind(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil), transport.Refused, "oauth")
}

func TestSMTPPromptsThatAreNotBase64(t *testing.T) {
	for _, prompt := range []string{"334 Username:", "334"} {
		s := strictSMTP(t, "AUTH LOGIN", func(d *dialogue, _ string) string {
			if user, password := d.ask(prompt), d.ask(prompt); user == "aHE=" && password == "c2VjcmV0" {
				return "235"
			}
			return "535 No"
		})
		must(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil))
	}
}

// putWithVerdict sends an email to a server whose other replies are bare codes.
func putWithVerdict(t *testing.T, verdict string) error {
	at := serve(t, func(conn net.Conn) {
		defer conn.Close()
		d := newDialogue(conn)
		for request := d.ask("220"); request != ""; {
			reply := "250"
			if request == "DATA" {
				d.say("354")
				_, _ = d.ReadDotBytes()
				reply = verdict
			}
			request = d.ask(reply)
		}
	})
	s := transport.Settings{URL: "smtp://" + at, Receive: "imap://" + at, From: "hq@links.test"}
	return open(t, s).Put(t.Context(), "shop@links.test", "a.msg", random(50_000))
}

func wantInterruption(t *testing.T, err error, want bool) {
	t.Helper()
	if failed, ok := errors.AsType[*transport.Error](err); !ok || !failed.Temporary() || failed.InterruptedAfter > 0 != want {
		t.Errorf("got %#v, want a temporary failure with interruption %v", err, want)
	}
}

func TestSMTPServerThatIsBusyIsNoSlowLine(t *testing.T) {
	must(t, putWithVerdict(t, "250"))
	for verdict, want := range map[string]bool{
		"421 4.7.0 Try again later, closing connection.":                                      false,
		"421 4.4.2 Message submission rate for this client has exceeded the configured limit": false,
		"554 5.7.0 Your message limit is reached":                                             false,
		"421 4.4.2 mail.example.org Error: timeout exceeded":                                  true,
		"451 Timeout waiting for client input":                                                true,
	} {
		wantInterruption(t, putWithVerdict(t, verdict), want)
	}
}

func TestSMTPServerThatRepeatsTheLogin(t *testing.T) {
	s := strictSMTP(t, "AUTH PLAIN", func(_ *dialogue, request string) string { return "535 Refused: " + request })
	wantKind(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil), transport.Refused, "Refused: PLAIN ***")
}
