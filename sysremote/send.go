package sysremote

import (
	"cmp"
	"context"
	"errors"

	"example.org/dbremote/sysremote/internal/alarm"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/outbox"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
)

// The bounds of a message's size in bytes, and its default. A transaction of any size travels in parts.
const (
	MinMessage     = site.MinMessage
	DefaultMessage = site.DefaultMessage
	MaxMessage     = site.MaxMessage
)

type (
	// SendOptions tune [Site.Outgoing].
	SendOptions = outbox.Options
	// A Sending gives out the messages that are due to one peer on one channel. Its method Next
	// returns one, and Put says that one is durable on the link.
	Sending = outbox.Sending
	// A Message is sealed, and ready for any link.
	Message = outbox.Message
	// A Stick is a link besides the usual one, which gets all that is not confirmed. See [SendOptions].
	Stick = outbox.Stick
	// A Resending says what [Site.Resend] sends again. The zero value is all that the peer has not confirmed.
	Resending = outbox.Resending
)

// Outgoing moves what was captured to the log, and returns a Sending for each peer and channel that has
// changes, a confirmation, a request, a probe or a report due. What is due stays so until [Site.Sent] is told
// otherwise. The smallest come first, so that they overtake on a link that channels share.
func (s *Site) Outgoing(ctx context.Context, o SendOptions) ([]*Sending, error) {
	caughtUp, err := schema.LogCaptured(ctx, s.site, o.Limit)
	if caughtUp {
		err = standby.SendBriefings(ctx, s.site, o.Limit)
	}
	if caughtUp && err == nil {
		err = standby.SendMakers(ctx, s.site, o.Limit)
	}
	if err != nil && !schema.IsObstacle(err) {
		return nil, err
	}
	if peers.Picks(o.Channels, MainChannel) {
		if err := alarm.UpdateReport(ctx, s.site, caughtUp); errors.Is(err, ErrBusy) || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		} else if err != nil {
			s.site.Logger.Warnf("This site's report cannot be made, and its changes go without: %v.", err)
		}
	}
	return outbox.Due(ctx, s.site, o)
}

// Sent records what the sendings have put, in one transaction. It may be called again as they go on.
// The messages are on the link already, so a crash before this only repeats them.
func (s *Site) Sent(ctx context.Context, sendings ...*Sending) error {
	return outbox.RecordSent(ctx, s.site, sendings)
}

// Resend makes changes due again. They go to the peer's present address, even if the peer has not heard of that.
func (s *Site) Resend(ctx context.Context, peer string, what Resending) error {
	return peers.Update(ctx, s.site, peer, func(tx *site.ControlTx, p *peers.State) error { return outbox.Resend(tx, p, what) })
}

// RequestResend makes a request due, that the peer send again all that we have not confirmed.
func (s *Site) RequestResend(ctx context.Context, peer string) error {
	return peers.Update(ctx, s.site, peer, outbox.RequestResend)
}

// Confirm makes a confirmation to the peer due, on each channel.
func (s *Site) Confirm(ctx context.Context, peer string) error {
	return peers.Update(ctx, s.site, peer, outbox.Confirm)
}

// ConfirmByCode records a confirmation that was read out from the ConfirmCode in the peer's [PeerStatus].
func (s *Site) ConfirmByCode(ctx context.Context, peer, code string) error {
	return peers.ConfirmByCode(ctx, s.site, peer, code)
}

// SendSmaller is for a link that did not carry a message of that size. It limits what the sendings' peers are sent from
// the next [Site.Outgoing] on, and returns the limit, or 0 if messages can be made no smaller. The limit doubles each day.
func (s *Site) SendSmaller(ctx context.Context, size int, sendings ...*Sending) (limit int, err error) {
	return outbox.SendSmaller(ctx, s.site, size, sendings)
}

// ErrCannotAsk is how [Site.RequestSmaller] fails for a peer that is ONE WAY, or has not been upgraded.
var ErrCannotAsk = outbox.ErrCannotAsk

// RequestSmaller is for a message of that size whose transfer from the link broke off after so many bytes. Unless that is
// the first time, it makes a request due that the sender send all again in smaller messages, and reports so.
func (s *Site) RequestSmaller(ctx context.Context, e Envelope, size, moved int) (asked bool, err error) {
	return outbox.RequestSmaller(ctx, s.site, message.Envelope(e), size, moved)
}

// Superseded reports whether a message of that size may be deleted unread: it is too large for the line, and smaller ones take its place.
func (s *Site) Superseded(e Envelope, size int) (bool, error) {
	return site.Get(s.site, func(tx *site.ControlTx) (bool, error) { return outbox.Superseded(tx, message.Envelope(e), size) })
}
