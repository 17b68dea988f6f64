package servers

import (
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
)

// A Relay stands between clients and a server on loopback, and counts round trips.
type Relay struct {
	// URL is the server's, with the relay's address.
	URL   string
	trips atomic.Int64
}

// NewRelay starts one for the server at a URL. It stops listening at the end of the test.
func NewRelay(t testing.TB, address string) *Relay {
	t.Helper()
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	server := parsed.Host
	parsed.Host = listener.Addr().String()
	r := &Relay{URL: parsed.String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, server)
		}
	}()
	return r
}

// RoundTrips returns how often a client has been answered after it had sent something.
func (r *Relay) RoundTrips() int64 { return r.trips.Load() }

func (r *Relay) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var asked atomic.Bool
	go func() {
		defer server.Close()
		_, _ = io.Copy(notifying{server, func() { asked.Store(true) }}, client)
	}()
	_, _ = io.Copy(notifying{client, func() {
		if asked.Swap(false) {
			r.trips.Add(1)
		}
	}}, server)
}

// notifying calls before ahead of each write.
type notifying struct {
	to     io.Writer
	before func()
}

func (n notifying) Write(data []byte) (int, error) {
	n.before()
	return n.to.Write(data)
}
