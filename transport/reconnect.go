package transport

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxIdle is when a connection is closed rather than used again. Routers forget idle
	// connections silently, and finding that out costs a whole timeout.
	maxIdle = 2 * time.Minute
	// minCacheTime and maxCacheTime bound how long a failure of the whole server is cached.
	minCacheTime, maxCacheTime = time.Second, 30 * time.Second
	// firstRetryDelay, before the first retry, doubles with each further one.
	firstRetryDelay, maxRetryDelay = 100 * time.Millisecond, 5 * time.Second
	// logoutTimeout bounds the wait for a polite end of a session.
	logoutTimeout = time.Second
	// minTransfer is the fewest bytes that an operation must have moved to count as interrupted.
	minTransfer = 4 << 10
	// maxInterruptions in a row leave room to try ever smaller items. More are a failure of the server.
	maxInterruptions = 8
)

// A session is one login to a server, or one use of a folder.
type session interface {
	// translateError turns the errors of the session's own protocol into an *Error,
	// and returns any other as it is.
	translateError(err error) error
	// logout ends the session politely. Its connections are closed afterwards.
	logout()
}

// sessionOptions are shared by all sessions of a link.
type sessionOptions struct {
	timeout time.Duration
	retries int
	limiter *rate.Limiter
	secrets []string
}

// A reconnector runs operations on one server. It connects when first needed, keeps the
// session, and replaces one that was lost.
type reconnector[S session] struct {
	*sessionOptions
	url     string
	connect func(*ioMonitor) (S, error)

	monitor  *ioMonitor // nil while there is no session
	session  S
	lastUsed time.Time

	interruptions int // operations that failed so, since the last that succeeded

	cachedErr   *Error // answers every operation until cachedUntil
	cachedUntil time.Time
}

// callWithRetry runs op, and again if the connection is lost. So op must be idempotent.
func callWithRetry[S session, T any](ctx context.Context, r *reconnector[S], op func(S) (T, error)) (T, error) {
	var none T
	began := time.Now()
	if r.cachedErr != nil && began.Before(r.cachedUntil) && ctx.Err() == nil {
		return none, r.cachedErr
	}
	// Round(0) compares wall clocks, which go on while a laptop sleeps.
	if r.monitor != nil && began.Round(0).Sub(r.lastUsed) > maxIdle {
		r.dropSession()
	}
	retries, furthest := r.retries, int64(0)
	if r.monitor != nil {
		retries++ // servers close idle connections: that is no failure
	}
	for pause := firstRetryDelay; ctx.Err() == nil; pause = min(2*pause, maxRetryDelay) {
		value, err := callOnce(ctx, r, op)
		r.lastUsed = time.Now()
		if err == nil {
			r.interruptions = 0
			return value, nil
		}
		if ctx.Err() != nil {
			break
		}
		if err.retryFree {
			continue
		}
		if furthest = max(furthest, err.InterruptedAfter); err.scope != scopeConnection || retries == 0 {
			r.cacheFailure(*err, time.Since(began))
			if err.Kind == Unreachable { // The line may have gone altogether, as at the end of a call.
				err.InterruptedAfter = furthest
			}
			return none, err
		}
		retries--
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return none, ctx.Err()
}

// do is callWithRetry for an operation without a result.
func (r *reconnector[S]) do(ctx context.Context, op func(S) error) error {
	_, err := callWithRetry(ctx, r, func(s S) (struct{}, error) { return struct{}{}, op(s) })
	return err
}

func callOnce[S session, T any](ctx context.Context, r *reconnector[S], op func(S) (T, error)) (T, *Error) {
	if err := r.ensureSession(ctx); err != nil {
		var none T
		return none, err
	}
	s, movedBefore := r.session, r.monitor.moved.Load()
	value, err := runMonitored(ctx, r.monitor, func() (T, error) { return op(s) })
	if err == nil {
		return value, nil
	}
	failed := r.toError(s.translateError(err), r.monitor)
	brokeOff := failed.Kind == Unreachable && failed.scope >= scopeConnection && !failed.answered
	if moved := r.monitor.moved.Load() - movedBefore; brokeOff && moved >= minTransfer {
		failed.InterruptedAfter = moved
	}
	if failed.scope >= scopeConnection || r.monitor.ctx.Err() != nil {
		r.dropSession()
	}
	return value, failed
}

func (r *reconnector[S]) ensureSession(ctx context.Context) *Error {
	if r.monitor != nil {
		return nil
	}
	mon := newIOMonitor(r.timeout, r.limiter)
	s, err := runMonitored(ctx, mon, func() (S, error) { return r.connect(mon) })
	if err != nil {
		defer mon.abort()
		return r.toError(err, mon)
	}
	r.monitor, r.session = mon, s
	return nil
}

func (r *reconnector[S]) toError(err error, mon *ioMonitor) *Error {
	// A client may report a lost connection by an error of its own, which classify does not know.
	if _, known := errors.AsType[*Error](err); !known && mon.connectionLost.Load() && classify(err).Kind == Other {
		err = errLost(err)
	}
	return linkError(err, r.url, r.secrets...)
}

// cacheFailure spares the next operations a failure that they would share, for about as
// long as it took to find. Repeating a refused login can lock the account.
func (r *reconnector[S]) cacheFailure(err Error, cost time.Duration) {
	if err.InterruptedAfter > 0 {
		r.interruptions++
	}
	if err.scope < scopeConnection || err.InterruptedAfter > 0 && r.interruptions <= maxInterruptions {
		return
	}
	keep := min(max(cost, minCacheTime), maxCacheTime)
	if err.Kind == Refused {
		keep = maxCacheTime
	}
	err.InterruptedAfter = 0
	r.cachedErr, r.cachedUntil = &err, time.Now().Add(keep)
}

func (r *reconnector[S]) dropSession() {
	r.monitor.abort()
	r.monitor = nil
}

func (r *reconnector[S]) close() {
	if r.monitor == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), logoutTimeout)
	defer cancel()
	s := r.session
	// Every operation is already durable, so a failed logout loses nothing.
	_ = r.monitor.run(ctx, func() error { s.logout(); return nil })
	r.dropSession()
}
