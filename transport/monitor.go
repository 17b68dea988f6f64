package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// An ioMonitor sees all the I/O of one session. It enforces the rate limit,
// notices a stall, and can abort the session, which closes its connections.
//
// Clients that read in the background rule out plain socket deadlines: those
// would also end a connection that is merely idle.
type ioMonitor struct {
	ctx            context.Context // ends when the session is aborted
	abort          context.CancelFunc
	timeout        time.Duration
	limiter        *rate.Limiter // nil for none
	created        time.Time
	lastActive     atomic.Int64 // when bytes last moved, as time since created
	moved          atomic.Int64 // bytes, in both directions
	stalled        atomic.Bool  // the session was aborted since no byte moved
	connectionLost atomic.Bool  // a socket failed or was closed by the server
}

// maxIOSize is small enough for a slow line to show progress within a timeout.
const maxIOSize = 32 << 10

func newLimiter(bytesPerSecond int) *rate.Limiter {
	if bytesPerSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), min(maxIOSize, bytesPerSecond/20+1))
}

func newIOMonitor(timeout time.Duration, limiter *rate.Limiter) *ioMonitor {
	mon := &ioMonitor{timeout: timeout, limiter: limiter, created: time.Now()}
	mon.ctx, mon.abort = context.WithCancel(context.Background())
	return mon
}

func (mon *ioMonitor) markActive() { mon.lastActive.Store(int64(time.Since(mon.created))) }

func (mon *ioMonitor) idleTime() time.Duration {
	return time.Since(mon.created) - time.Duration(mon.lastActive.Load())
}

// runMonitored runs op, and aborts the session if ctx ends or no byte moves for the
// timeout. An op that even this does not end, such as a call into a dead
// network share, is left running, so it must share no variable with its caller.
func runMonitored[T any](ctx context.Context, mon *ioMonitor, op func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	mon.markActive()
	go func() {
		value, err := op()
		done <- outcome{value, err}
	}()
	timer := time.NewTimer(mon.timeout)
	defer timer.Stop()
	var err error
	for err == nil {
		select {
		case o := <-done:
			return o.value, o.err
		case <-ctx.Done():
			err = ctx.Err()
		case <-timer.C:
			if left := mon.timeout - mon.idleTime(); left > 0 {
				timer.Reset(left)
				continue
			}
			mon.stalled.Store(true)
			err = newServerError(Unreachable, fmt.Sprintf("no answer for %v", mon.timeout),
				"check the URL and the network, or raise the link's timeout")
		}
	}
	mon.abort()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
	var none T
	return none, err
}

// run is runMonitored for an operation without a result.
func (mon *ioMonitor) run(ctx context.Context, op func() error) error {
	_, err := runMonitored(ctx, mon, func() (struct{}, error) { return struct{}{}, op() })
	return err
}

func (mon *ioMonitor) limitSize(p []byte) []byte {
	if mon.limiter != nil {
		return p[:min(len(p), mon.limiter.Burst())]
	}
	return p[:min(len(p), maxIOSize)]
}

// throttle accounts for n bytes that moved.
func (mon *ioMonitor) throttle(n int) error {
	if n > 0 {
		mon.moved.Add(int64(n))
		mon.markActive()
		if mon.limiter != nil && mon.limiter.WaitN(mon.ctx, n) == nil {
			mon.markActive()
		}
	}
	if mon.ctx.Err() != nil {
		return net.ErrClosed
	}
	return nil
}

func (mon *ioMonitor) read(from io.Reader, p []byte) (int, error) {
	n, err := from.Read(mon.limitSize(p))
	if aborted := mon.throttle(n); aborted != nil {
		return n, aborted
	}
	return n, err
}

func (mon *ioMonitor) write(to io.Writer, p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = to.Write(mon.limitSize(p[written:]))
		written += n
		if err == nil {
			err = mon.throttle(n)
		}
	}
	return written, err
}

func (mon *ioMonitor) dial(network, address string) (*monitoredConn, error) {
	return mon.dialWithin(0, network, address)
}

// dialWithin gives up after that time, unless it is 0, and leaves the session alive.
func (mon *ioMonitor) dialWithin(timeout time.Duration, network, address string) (*monitoredConn, error) {
	dialer := net.Dialer{Timeout: timeout}
	conn, err := dialer.DialContext(mon.ctx, network, address)
	if err != nil {
		return nil, dialFailure(err)
	}
	mon.markActive()
	release := context.AfterFunc(mon.ctx, func() {
		if tcp, ok := conn.(*net.TCPConn); ok && mon.stalled.Load() {
			_ = tcp.SetLinger(0) // What the system has yet to send would fill a slow line during the next attempt.
		}
		conn.Close()
	})
	return &monitoredConn{Conn: conn, monitor: mon, release: release}, nil
}

// A monitoredConn is a connection whose reads and writes pass through a monitor.
type monitoredConn struct {
	net.Conn
	monitor *ioMonitor
	release func() bool
	// auxiliary marks a connection that may end without ending the session, such as FTP's for data.
	auxiliary bool
}

func (s *monitoredConn) Read(p []byte) (int, error) {
	n, err := s.monitor.read(s.Conn, p)
	return n, s.recordLoss(err)
}

func (s *monitoredConn) Write(p []byte) (int, error) {
	n, err := s.monitor.write(s.Conn, p)
	return n, s.recordLoss(err)
}

// recordLoss remembers a loss, since not every client passes on the cause of its errors.
func (s *monitoredConn) recordLoss(err error) error {
	if err != nil && !s.auxiliary && !errors.Is(err, net.ErrClosed) {
		s.monitor.connectionLost.Store(true)
	}
	return err
}

func (s *monitoredConn) Close() error {
	s.release()
	return s.Conn.Close()
}

// The clients' own deadlines are ignored. They bound whole transfers, which a
// slow line or the rate limit would overrun.
func (s *monitoredConn) SetDeadline(time.Time) error      { return nil }
func (s *monitoredConn) SetReadDeadline(time.Time) error  { return nil }
func (s *monitoredConn) SetWriteDeadline(time.Time) error { return nil }
