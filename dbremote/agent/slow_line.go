package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// Servers and routers end a transfer that takes too long, so a slow line may never carry a message of the usual
// size. The site that notices makes its own messages smaller, or asks the peer to.

// An oversizeError is the failure to put a message for which its size may be to blame.
type oversizeError struct {
	failure *transport.Error
	size    int
}

func (e oversizeError) Error() string { return e.failure.Error() }
func (e oversizeError) Unwrap() error { return e.failure }

// blameSize marks a failure to put a message, unless the link has just carried one of about that size.
func blameSize(err error, size, largestPut int) error {
	failure, ok := errors.AsType[*transport.Error](err)
	if ok && (failure.Kind == transport.TooLarge || failure.InterruptedAfter > 0 && size > largestPut+largestPut/8) {
		return oversizeError{failure, size}
	}
	return err
}

// sendSmaller limits the messages to all the peers, since they share the line. It reports whether to try again at once.
func (w *linkWorker) sendSmaller(ctx context.Context, failure error, sendings []*sysremote.Sending) bool {
	oversize, ok := errors.AsType[oversizeError](failure)
	if !ok {
		return false
	}
	limit, err := w.agent.site.SendSmaller(ctx, oversize.size, sendings...)
	if err != nil || limit == 0 {
		return false
	}
	w.logger().Warn(fmt.Sprintf("A message of %d bytes did not get through, so the next have at most %d: %s.", oversize.size, limit, oversize.failure.Cause))
	return true
}

// envelopeOf reads what a message's name says, for one whose content cannot be had.
func envelopeOf(item transport.Item) (e sysremote.Envelope, ok bool) {
	if !messageName().MatchString(item.Name) {
		return e, false
	}
	parts := strings.Split(item.Name, ".")
	e.Sender, e.Channel = parts[0], parts[1]
	_, err := fmt.Sscanf(parts[2], "%d-%d-%d-%d", &e.Header.Resend, &e.Header.From, &e.Header.To, &e.Header.Part)
	return e, err == nil
}

// smallMessage is a size that is never too much for a line that works at all.
const smallMessage = 4 << 10

// skipTooLarge reports whether an item is not worth fetching, as one like it did not get through. If smaller ones
// take its place it is deleted, which loses nothing: its sender keeps all until it is confirmed.
func (r *inboxReader) skipTooLarge(ctx context.Context, item transport.Item) (bool, error) {
	e, isMessage := envelopeOf(item)
	if !isMessage || item.Size <= smallMessage || !r.served(e.Channel) {
		return false, nil
	}
	if superseded, err := r.worker.agent.site.Superseded(e, int(item.Size)); err != nil {
		return true, err
	} else if superseded {
		return true, r.delete(ctx, item)
	}
	largest, wasCut := r.fetchUpTo[streamName(e.Sender, e.Channel)]
	return wasCut && item.Size > largest, nil
}

// isInterrupted reports whether the transfer of a message broke off.
func isInterrupted(item transport.Item, err error) bool {
	failure, ok := errors.AsType[*transport.Error](err)
	return ok && failure.InterruptedAfter > 0 && item.Size > smallMessage && messageName().MatchString(item.Name)
}

// requestSmaller deals with a failure that isInterrupted. It returns an error only if the other items cannot be read either.
func (r *inboxReader) requestSmaller(ctx context.Context, item transport.Item, failure error) error {
	e, _ := envelopeOf(item)
	cut, _ := errors.AsType[*transport.Error](failure)
	stream := streamName(e.Sender, e.Channel)
	r.fetchUpTo[stream] = min(item.Size/2, cut.InterruptedAfter*3/4)
	asked, err := r.worker.agent.site.RequestSmaller(ctx, e, int(item.Size), int(cut.InterruptedAfter))
	switch {
	case errors.Is(err, sysremote.ErrCannotAsk):
		// The link's error is not wrapped, since trying again later will not help.
		r.unfetched.add(fmt.Errorf("%s does not carry messages of %d bytes, and %s cannot be asked for smaller ones, as it is ONE WAY or "+
			"not upgraded. Set its max_message to %d, and run at %s: dbremote resend %s",
			r.worker, item.Size, stream, max(min(item.Size/4, cut.InterruptedAfter/2), 2*smallMessage), e.Sender, remedy.Quote(r.siteName)))
	case err != nil:
		return err
	case asked:
		r.worker.logger().Warn(fmt.Sprintf("A message of %d bytes did not get through, so %s is asked for smaller ones: %s.",
			item.Size, stream, cut.Cause))
	default:
		r.unfetched.add(failure)
	}
	if r.linkFailed(ctx, failure) {
		return failure
	} else if asked {
		return r.delete(ctx, item)
	}
	return nil
}
