package transport_test

import (
	"encoding/base64"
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
