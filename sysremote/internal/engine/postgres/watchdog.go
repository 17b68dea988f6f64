package postgres

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errNoAnswer = errors.New("it has stopped answering")

// A watchdogConn gives up on a server that is frozen or cut off. A statement may
// rightly take hours, so it has no deadline. Instead, a server that takes no new connection is taken for dead.
type watchdogConn struct {
	net.Conn
	interval time.Duration
	alive    func() bool
	gaveUp   atomic.Bool
}

func addWatchdog(config *pgx.ConnConfig) {
	plain := config.Config.Copy()
	alive := func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 2*plain.ConnectTimeout)
		defer cancel()
		conn, err := pgconn.ConnectConfig(ctx, plain)
		if err == nil {
			_ = conn.Close(ctx)
		}
		return err == nil || serverError(err) != nil
	}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := plain.DialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watchdogConn{Conn: conn, interval: 2 * plain.ConnectTimeout, alive: alive}, nil
	}
}

func (w *watchdogConn) Read(b []byte) (int, error)  { return w.watch(w.Conn.Read, b) }
func (w *watchdogConn) Write(b []byte) (int, error) { return w.watch(w.Conn.Write, b) }

func (w *watchdogConn) watch(transfer func([]byte) (int, error), b []byte) (int, error) {
	var done atomic.Bool
	timer := time.AfterFunc(w.interval, func() {
		for ; !done.Load(); time.Sleep(w.interval) {
			if !w.alive() && !done.Load() {
				w.gaveUp.Store(true)
				_ = w.Close()
			}
		}
	})
	n, err := transfer(b)
	done.Store(true)
	if timer.Stop(); err != nil && w.gaveUp.Load() {
		err = errNoAnswer
	}
	return n, err
}
