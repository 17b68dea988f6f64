package transport_test

import (
	"io"
	"net"
	"net/url"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

// offeringKinds reach a server that offers TLS by a URL that does not ask for it.
var offeringKinds = []kind{
	{"ftp", func(t *testing.T) place {
		return ftpsKind.place(t).with(func(s *transport.Settings) { s.URL = strings.Replace(s.URL, "ftps:", "ftp:", 1) })
	}},
	{"nats", func(t *testing.T) place { return natsPlace(t, "NATS_EITHER", servers.Setting(t, "CA_FILE")) }},
	mailKind,
}

// wantRefusedUnheard checks that all steps are refused before the login.
func wantRefusedUnheard(t *testing.T, s transport.Settings, secret string, mentions ...string) {
	t.Helper()
	line, s := through(t, s)
	wantStepsToFail(t, s, transport.Refused, mentions...)
	if line.overheard(secret) || line.overheard("AUTH PLAIN ") && line.overheard("235 ") {
		t.Error("the secret crossed the network in clear")
	}
}

func TestPasswordNeedsTLSOrPermission(t *testing.T) {
	onEach(t, []kind{ftpKind, natsKind}, func(t *testing.T, p place) {
		secret := p.hq.Password
		for _, login := range []struct {
			user     *url.Userinfo
			password string
		}{{url.User("hq"), secret}, {url.UserPassword("hq", secret), ""}, {nil, secret}, {url.UserPassword("", secret), ""}} {
			s := transport.Settings{URL: editURL(t, p.hq.URL, func(u *url.URL) { u.User = login.user }), Password: login.password}
			wantRefusedUnheard(t, s, secret, "no TLS", "allow_cleartext: true")
		}
	})
}

func TestNATSTokenInPlaceOfTheUserIsASecret(t *testing.T) {
	link := editURL(t, natsKind.place(t).hq.URL, func(u *url.URL) { u.User = url.User("s3cr3t") })
	wantRefusedUnheard(t, transport.Settings{URL: link}, "s3cr3t", "allow_cleartext")
}

func TestTLSIsUsedWhenOffered(t *testing.T) {
	onEach(t, offeringKinds, func(t *testing.T, p place) {
		line, s := through(t, p.hq)
		s.AllowCleartext = true
		data := []byte("plain to see")
		must(t, open(t, s).Put(t.Context(), p.address, "a.msg", data))
		shop := open(t, p.shop)
		wantContent(t, shop, p.address, await(t, shop, p.address, 1)[0], data)
		if line.overheard(s.Password) || line.overheard("a.msg") {
			t.Error("the session was not encrypted")
		}
	})
}

func TestUntrustedCertificateNeverFallsBack(t *testing.T) {
	onEach(t, offeringKinds, func(t *testing.T, p place) {
		p.hq.CAFile, p.hq.AllowCleartext = "", true
		wantRefusedUnheard(t, p.hq, p.hq.Password, "certificate", "ca_file")
	})
}

func TestAnonymousFTPNeedsNoTLS(t *testing.T) {
	at := serve(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "220 hello\r\n502 no\r\n530 anonymous is not welcome\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	_, err := open(t, transport.Settings{URL: "ftp://" + at}).List(t.Context(), "shop")
	wantKind(t, err, transport.Refused, "refused the login", "not welcome")
}

func TestMailboxPasswordNeedsTLSWithoutAUserToo(t *testing.T) {
	_, s := plainMail(t, nil)
	s.URL, s.AllowCleartext = strings.Replace(s.URL, "hq@", "", 1), false
	_, err := open(t, s).List(t.Context(), "hq@links.test")
	wantKind(t, err, transport.Refused, "allow_cleartext")
}
