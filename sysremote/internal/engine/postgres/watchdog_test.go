package postgres

import (
	"errors"
	"net"
	"testing"
	"time"
)

func TestWaitLastsWhileTheServerLives(t *testing.T) {
	client, server := net.Pipe()
	defer server.Close()
	probes := 0
	w := &watchdogConn{Conn: client, interval: time.Millisecond, alive: func() bool { probes++; return probes < 3 }}
	if _, err := w.Read(make([]byte, 1)); !errors.Is(err, errNoAnswer) || probes != 3 {
		t.Fatalf("got %v after %d probes, want to give up after the third", err, probes)
	}
}
