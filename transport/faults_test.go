package transport_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.org/dbremote/transport"
)

// FTPS is missing, since a proxy cannot see where its data connections go.
var cuttableKinds = []kind{sftpKind, bareKind, ftpKind, mailKind, mailsKind, natsKind, s3Kind, s3sKind, amqpKind, amqpsKind}

func TestCutPutLeavesNoItem(t *testing.T) {
	onEach(t, cuttableKinds, func(t *testing.T, p place) {
		line, settings := through(t, p.hq)
		line.budget.Store(300_000)
		wantKind(t, open(t, settings).Put(t.Context(), p.address, "cut.msg", random(900_000)), transport.Unreachable, "lost")
		if _, item := deliver(t, p, nil); item.Name != "a.msg" {
			t.Errorf("listed %q", item.Name)
		}
	})
}

func TestCutPutIsRetried(t *testing.T) {
	onEach(t, cuttableKinds, func(t *testing.T, p place) {
		var line *proxy
		line, p.hq = through(t, p.hq)
		line.budget.Store(300_000)
		p.hq.Retries = 1
		data := random(900_000)
		shop, item := deliver(t, p, data)
		wantContent(t, shop, p.address, item, data)
		if logins := line.logins.Load(); logins != 2 {
			t.Errorf("%d logins", logins)
		}
		if p.root != "" {
			wantNames(t, filepath.Join(p.root, p.address), "a.msg")
		}
	})
}

func TestFTPSPutWhoseLoginIsCut(t *testing.T) {
	p := ftpsKind.place(t)
	line, settings := through(t, p.hq)
	settings.RateLimit = 400_000
	hq, data := open(t, settings), random(200_000)
	await(t, hq, p.address, 0)
	time.AfterFunc(200*time.Millisecond, line.cut)
	must(t, hq.Put(t.Context(), p.address, "a.msg", data))
	wantContent(t, hq, p.address, await(t, hq, p.address, 1)[0], data)
	wantNames(t, filepath.Join(p.root, p.address), "a.msg")
	if logins := line.logins.Load(); logins != 2 {
		t.Errorf("%d logins", logins)
	}
}

func TestCutGetGoesOnWhereItWas(t *testing.T) {
	onEach(t, cuttableKinds, func(t *testing.T, p place) {
		var line *proxy
		line, p.shop = through(t, p.shop)
		data := random(900_000)
		shop, item := deliver(t, p, data)
		line.budget.Store(300_000)
		wantContent(t, shop, p.address, item, data)
		if logins := line.logins.Load(); logins != 2 {
			t.Errorf("%d logins", logins)
		}
	})
}

func TestGetThatStaysCutIsNoShortItem(t *testing.T) {
	onEach(t, cuttableKinds, func(t *testing.T, p place) {
		_, item := deliver(t, p, random(900_000))
		line, settings := through(t, p.shop)
		line.everyTime.Store(300_000)
		_, err := fetch(t, open(t, settings), p.address, item)
		wantKind(t, err, transport.Unreachable, "lost")
	})
}

func TestConnectionIsReusedAndReplaced(t *testing.T) {
	onEach(t, serverKinds, func(t *testing.T, p place) {
		line, settings := through(t, p.shop)
		shop, servers := open(t, settings), int64(1)
		if p.is("smtp") {
			servers = 2
		}
		for i, name := range []string{"a", "b", "c", "d"} {
			if i == 2 {
				line.cut()
			}
			must(t, shop.Put(t.Context(), p.address, name, nil))
			await(t, shop, p.address, i+1)
		}
		if logins := line.logins.Load(); logins != 2*servers {
			t.Errorf("%d logins to %d servers", logins, servers)
		}
	})
}

func TestWatchEndsWithItsConnection(t *testing.T) {
	onEach(t, []kind{mailsKind, natsKind}, func(t *testing.T, p place) {
		line, settings := through(t, p.shop)
		err := open(t, settings).Watch(t.Context(), p.address, func() { time.AfterFunc(100*time.Millisecond, line.cut) })
		wantKind(t, err, transport.Unreachable)
	})
}

// onEachScheme aims each kind of link at a server of the test's own.
func onEachScheme(t *testing.T, server func(*testing.T) string, test func(*testing.T, transport.Settings)) {
	for _, scheme := range []string{"sftp", "ftp", "ftps", "smtp", "smtps", "nats", "s3", "amqps"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			at := "://hq@" + server(t) + "/drop"
			if scheme == "s3" {
				test(t, transport.Settings{URL: "s3://hq@drop", Endpoint: "https" + strings.Replace(at, "hq@", "", 1), Password: "secret"})
				return
			}
			test(t, transport.Settings{URL: scheme + at, Receive: strings.Replace(scheme, "smtp", "imap", 1) + at,
				From: "hq@links.test", Password: "secret"})
		})
	}
}

func silentServer(t *testing.T) string {
	return serve(t, func(conn net.Conn) {
		_, _ = io.Copy(io.Discard, conn)
		conn.Close()
	})
}

func wantStepsToFail(t *testing.T, s transport.Settings, want transport.Kind, mentions ...string) {
	t.Helper()
	link := open(t, s)
	wantKind(t, link.Put(t.Context(), "shop@links.test", "a.msg", nil), want, mentions...)
	_, err := link.List(t.Context(), "shop@links.test")
	wantKind(t, err, want, mentions...)
}

func TestSilentServerTimesOut(t *testing.T) {
	onEachScheme(t, silentServer, func(t *testing.T, s transport.Settings) {
		s.Timeout = 100 * time.Millisecond
		wantStepsToFail(t, s, transport.Unreachable, "no answer for 100ms")
	})
}

func TestServerThatFallsSilentAfterTheLogin(t *testing.T) {
	onEach(t, []kind{sftpKind, ftpsKind, mailsKind, natsKind, s3sKind, amqpsKind}, func(t *testing.T, p place) {
		line, settings := through(t, p.shop)
		settings.Timeout = 2 * time.Second
		shop := open(t, settings)
		await(t, shop, p.address, 0)
		line.frozen.Store(true)
		_, err := shop.List(t.Context(), p.address)
		wantKind(t, err, transport.Unreachable, "no answer")
	})
}

func TestServerThatHangsUp(t *testing.T) {
	rude := func(t *testing.T) string { return serve(t, func(conn net.Conn) { conn.Close() }) }
	onEachScheme(t, rude, func(t *testing.T, s transport.Settings) { wantStepsToFail(t, s, transport.Unreachable, "lost") })
}

func TestServerThatIsDown(t *testing.T) {
	// The near end of a connection holds a port on which nobody can listen.
	down := func(t *testing.T) string {
		conn, err := net.Dial("tcp", silentServer(t))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn.LocalAddr().String()
	}
	onEachScheme(t, down, func(t *testing.T, s transport.Settings) {
		wantStepsToFail(t, s, transport.Unreachable, "cannot connect")
	})
}

func TestServerOfAnotherProtocol(t *testing.T) {
	other := func(t *testing.T) string {
		return serve(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, strings.Repeat("WELCOME to something else\r\n", 2000))
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		})
	}
	onEachScheme(t, other, func(t *testing.T, s transport.Settings) {
		s.Timeout = 5 * time.Second
		wantStepsToFail(t, s, transport.WrongAddress, "another protocol")
	})
}

func TestCancellingFreesABlockedStep(t *testing.T) {
	onEachScheme(t, silentServer, func(t *testing.T, s transport.Settings) {
		s.Timeout = time.Hour
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(50*time.Millisecond, cancel)
		if err := open(t, s).Put(ctx, "shop@links.test", "a.msg", nil); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCancelledPutNeverAppears(t *testing.T) {
	onEach(t, allKinds, func(t *testing.T, p place) {
		slow := p.hq
		slow.RateLimit = 100_000
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		if err := open(t, slow).Put(ctx, p.address, "cut.msg", random(900_000)); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		if _, item := deliver(t, p, nil); item.Name != "a.msg" {
			t.Errorf("listed %q", item.Name)
		}
	})
}

func TestManyPeersShareOneTimeout(t *testing.T) {
	var attempts atomic.Int64
	at := serve(t, func(conn net.Conn) {
		attempts.Add(1)
		_, _ = io.Copy(io.Discard, conn)
	})
	link := open(t, transport.Settings{URL: "ftp://" + at, Timeout: 100 * time.Millisecond, Retries: 3})
	put := func() error { return link.Put(t.Context(), "shop", "a.msg", nil) }
	for range 200 {
		if put() == nil {
			t.Fatal("put to a silent server")
		}
	}
	if attempts.Load() > 2 {
		t.Errorf("%d attempts", attempts.Load())
	}
	before := attempts.Load()
	eventually(t, "a new attempt", func() bool { return put() != nil && attempts.Load() > before })
}

func TestWrongPasswordIsTriedOnce(t *testing.T) {
	onEach(t, []kind{sftpKind, bareKind, ftpKind, mailKind, natsKind, s3Kind, amqpKind}, func(t *testing.T, p place) {
		line, s := through(t, p.hq)
		s.Password, s.Retries = "not-this-one", 3
		wantStepsToFail(t, s, transport.Refused, "refused the login")
		if logins := line.logins.Load(); logins != 1 && !p.is("smtp") || logins > 2 {
			t.Errorf("%d logins", logins)
		}
	})
}

func TestPasswordInTheURLWorksAndIsNotShown(t *testing.T) {
	onEach(t, []kind{sftpKind, ftpKind, mailKind, natsKind, s3Kind, amqpKind}, func(t *testing.T, p place) {
		secret := p.hq.Password
		p.hq.Password = ""
		p.hq.URL = editURL(t, p.hq.URL, func(u *url.URL) { u.User = url.UserPassword("hq", secret) })
		deliver(t, p, nil)
		if err := open(t, p.hq).Put(t.Context(), "..", "a.msg", nil); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v", err)
		}
	})
}

func TestServersWordsAreMadeSafe(t *testing.T) {
	at := serve(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "220 hello\r\n502 no\r\n331 go on\r\n530-\x1b[2Jno\u202e\r\n530 hunter2 is wrong\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	_, err := open(t, transport.Settings{URL: "ftp://hq@" + at, Password: "hunter2", AllowCleartext: true}).List(t.Context(), "shop")
	wantKind(t, err, transport.Refused, "is wrong")
	if strings.ContainsAny(err.Error(), "\x1b\r\n\u202e") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %q", err)
	}
}

func TestUnknownCertificate(t *testing.T) {
	onEach(t, []kind{ftpsKind, mailKind, mailsKind, natssKind, s3sKind, amqpsKind}, func(t *testing.T, p place) {
		p.hq.CAFile = ""
		wantStepsToFail(t, p.hq, transport.Refused, "certificate", "ca_file")
	})
}

func TestServerWithoutTheTLSThatWasAskedFor(t *testing.T) {
	onEach(t, []kind{ftpKind, natsKind}, func(t *testing.T, p place) {
		p.hq.URL, p.hq.CAFile = strings.Replace(p.hq.URL, "ftp:", "ftps:", 1), ftpKind.place(t).hq.CAFile
		wantStepsToFail(t, p.hq, transport.Refused, "no TLS")
	})
}

func TestCutTransferSaysSoAndASmallerOneMayFollow(t *testing.T) {
	wantInterrupted := func(t *testing.T, err error) {
		t.Helper()
		if failed, ok := errors.AsType[*transport.Error](err); !ok || failed.InterruptedAfter < 100_000 {
			t.Fatalf("got %#v", err)
		}
	}
	onEach(t, cuttableKinds, func(t *testing.T, p place) {
		_, item := deliver(t, p, random(900_000))
		line, settings := through(t, p.shop)
		line.everyTime.Store(300_000)
		shop := open(t, settings)
		_, err := fetch(t, shop, p.address, item)
		wantInterrupted(t, err)
		wantInterrupted(t, shop.Put(t.Context(), p.address, "b.msg", random(900_000)))
		must(t, shop.Put(t.Context(), p.address, "c.msg", random(50_000)))
		await(t, open(t, p.shop), p.address, 2)
	})
}
