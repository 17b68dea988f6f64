package transport_test

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.org/dbremote/transport"
)

// A proxy stands on loopback between a link and its servers, and cuts connections.
type proxy struct {
	t         *testing.T
	budget    atomic.Int64 // if positive, the bytes that pass until the next cut
	everyTime atomic.Int64 // if positive, the budget that each login starts with
	delay     atomic.Int64 // how long each piece of data is held up
	frozen    atomic.Bool  // nothing passes, and nothing is closed
	logins    atomic.Int64 // connections, other than FTP's for data

	mu    sync.Mutex
	conns []net.Conn
	heard []byte // all that passed, in either direction
}

// serve calls handle for each connection to the address that it returns.
func serve(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Error(err)
		return ""
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go handle(conn)
		}
	}()
	return listener.Addr().String()
}

func through(t *testing.T, s transport.Settings) (*proxy, transport.Settings) {
	p := &proxy{t: t}
	t.Cleanup(p.cut)
	divert := func(u *url.URL) {
		u.Host = p.front(u.Host, true)
		if s.KnownHosts != "" {
			_, key, _ := strings.Cut(read(t, s.KnownHosts), " ")
			s.KnownHosts = write(t, filepath.Join(t.TempDir(), "known_hosts"), fmt.Sprintf("[%s]:%s %s", u.Hostname(), u.Port(), key))
		}
	}
	if s.Endpoint != "" {
		s.Endpoint = editURL(t, s.Endpoint, divert)
	} else {
		s.URL = editURL(t, s.URL, divert)
	}
	if s.Receive != "" {
		s.Receive = editURL(t, s.Receive, divert)
	}
	return p, s
}

func (p *proxy) front(server string, login bool) string {
	return serve(p.t, func(near net.Conn) {
		far, err := net.Dial("tcp", server)
		if err != nil {
			near.Close()
			return
		}
		if login {
			p.logins.Add(1)
			if budget := p.everyTime.Load(); budget > 0 {
				p.budget.Store(budget)
			}
		}
		p.mu.Lock()
		p.conns = append(p.conns, near, far)
		p.mu.Unlock()
		go p.pass(near, far)
		p.pass(far, near)
	})
}

var passiveReply = regexp.MustCompile(`^229 .*\(\|\|\|(\d+)\|\)`)

func (p *proxy) pass(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 8<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if p.frozen.Load() {
			continue
		}
		time.Sleep(time.Duration(p.delay.Load()))
		data := buffer[:n]
		p.mu.Lock()
		p.heard = append(p.heard, data...)
		p.mu.Unlock()
		if port := passiveReply.FindSubmatch(data); port != nil { // FTP's data must come this way too
			_, own, _ := net.SplitHostPort(p.front("127.0.0.1:"+string(port[1]), false))
			data = fmt.Appendf(nil, "229 (|||%s|)\r\n", own)
		}
		if left := p.budget.Add(-int64(n)); left <= 0 && left+int64(n) > 0 {
			from.Close() // only this connection: FTP's server then thinks that the file has ended
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func (p *proxy) overheard(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(string(p.heard), text)
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}
