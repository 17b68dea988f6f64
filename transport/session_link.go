package transport

import (
	"context"
	"errors"
	"fmt"
	"io"

	"example.org/dbremote/internal/inboxname"
)

// A sender is a session that puts items in inboxes.
type sender interface {
	session
	put(address, name string, data []byte) error
}

// A receiver is a session that reads and deletes the items of an inbox.
type receiver interface {
	session
	list(address string) ([]Item, error)
	get(address string, item Item) (io.ReadCloser, error)
	remove(address string, item Item) error
	setAside(address string, item Item) error
}

// A sendReceiver is a session that does both, as on every kind of link but mail.
type sendReceiver interface {
	sender
	receiver
}

// sessionLink implements [Link] for every kind of link, which differ only in their sessions.
// Mail has two servers. For the other kinds, out and in are the same.
type sessionLink[Out sender, In receiver] struct {
	out *reconnector[Out]
	in  *reconnector[In]
	// fit is nil if items travel as they are, and may have any size.
	fit func(s Out, limit int) (int, error)
	// watch is nil if the server cannot tell of arrivals. It gets a session of its own.
	watch func(ctx context.Context, s In, mon *ioMonitor, address string, arrived func()) error
}

func newSessionLink[D sendReceiver](url string, opts *sessionOptions, connect func(*ioMonitor) (D, error)) *sessionLink[D, D] {
	both := &reconnector[D]{sessionOptions: opts, url: url, connect: connect}
	return &sessionLink[D, D]{out: both, in: both}
}

func (l *sessionLink[Out, In]) Put(ctx context.Context, address, name string, data []byte) error {
	if err := errors.Join(checkName("address", address), checkName("name", name)); err != nil {
		return linkError(err, l.out.url)
	}
	return l.out.do(ctx, func(s Out) error { return s.put(address, name, data) })
}

func (l *sessionLink[Out, In]) List(ctx context.Context, address string) ([]Item, error) {
	if err := checkName("address", address); err != nil {
		return nil, linkError(err, l.in.url)
	}
	return callWithRetry(ctx, l.in, func(s In) ([]Item, error) { return s.list(address) })
}

func (l *sessionLink[Out, In]) Get(ctx context.Context, address string, item Item) (io.ReadCloser, error) {
	d := &download[In]{ctx: ctx, reconnector: l.in, address: address, item: item}
	if err := d.fetch(); err != nil {
		return nil, err
	}
	return d, nil
}

func (l *sessionLink[Out, In]) Delete(ctx context.Context, address string, item Item) error {
	return ignoreGone(l.in.do(ctx, func(s In) error { return s.remove(address, item) }))
}

func (l *sessionLink[Out, In]) SetAside(ctx context.Context, address string, item Item) error {
	return ignoreGone(l.in.do(ctx, func(s In) error { return s.setAside(address, item) }))
}

func (l *sessionLink[Out, In]) Fit(ctx context.Context, limit int) (int, error) {
	if l.fit == nil {
		return limit, nil
	}
	size, err := callWithRetry(ctx, l.out, func(s Out) (int, error) { return l.fit(s, limit) })
	if err == nil && size <= 0 {
		return 0, linkError(newError(TooLarge, fmt.Sprintf("no message fits in %d bytes, or in the server's limit", limit),
			"raise -l or the server's limit"), l.out.url)
	}
	return size, err
}

func (l *sessionLink[Out, In]) Watch(ctx context.Context, address string, arrived func()) error {
	if l.watch == nil {
		return errors.ErrUnsupported
	}
	if err := checkName("address", address); err != nil {
		return linkError(err, l.in.url)
	}
	mon := newIOMonitor(l.in.timeout, l.in.limiter)
	defer mon.abort()
	s, err := runMonitored(ctx, mon, func() (In, error) { return l.in.connect(mon) })
	if err == nil {
		err = s.translateError(l.watch(ctx, s, mon, address, arrived))
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errors.ErrUnsupported):
		return errors.ErrUnsupported
	}
	return l.in.toError(err, mon)
}

func (l *sessionLink[Out, In]) Close() error {
	l.out.close()
	l.in.close()
	return nil
}

// maxBrokerItem is small enough for a recipient on a slow line, which a sender cannot know of. A NATS server drops a client that
// does not take a whole message within 10 s. In an AMQP queue, a message that cannot be taken holds up all behind it.
const maxBrokerItem = 64 << 10

func checkName(what, text string) error {
	if !inboxname.Valid(text) {
		return newError(WrongAddress, fmt.Sprintf("%q is not a valid %s", shorten(text), what), inboxname.Remedy)
	}
	return nil
}
