package agent

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A Waiting is a message in the site's inbox.
type Waiting struct {
	Item transport.Item
	// Envelope is what the message claims: nothing has authenticated it.
	Envelope sysremote.Envelope
	// Err is why the envelope cannot be read.
	Err error
}

// Waiting lists the served channels' messages on all links in use. It changes nothing and takes no
// lock. The error joins those of the links that could not be listed.
func (a *Agent) Waiting(ctx context.Context) ([]Waiting, error) {
	topology, err := a.site.Topology()
	if err != nil {
		return nil, err
	}
	var all []Waiting
	var failures []error
	served := func(string) bool { return true }
	if a.options.Channel != "" {
		served = filterByName(topology, []string{strings.ToLower(a.options.Channel)})
	}
	workers := a.workersFor(topology, served)
	for _, name := range slices.Sorted(maps.Keys(workers)) {
		r := &inboxReader{worker: workers[name], served: a.channelsReadBy(workers[name], topology, served)}
		found, err := r.peek(ctx)
		all, failures = append(all, found...), append(failures, err)
	}
	return all, errors.Join(failures...)
}

// peek reads only the envelopes, and leaves the inbox as it is.
func (r *inboxReader) peek(ctx context.Context) ([]Waiting, error) {
	defer r.worker.close()
	var found []Waiting
	err := r.list(ctx, func(items []transport.Item) error {
		for _, item := range items {
			got, err := r.fetch(ctx, item, false)
			if r.linkFailed(ctx, err) {
				return errors.Join(err, ctx.Err())
			}
			unreadable := err != nil && !errors.Is(err, sysremote.ErrNotMessage) && !errors.Is(err, fs.ErrNotExist)
			if unreadable || err == nil && r.served(got.envelope.Channel) {
				found = append(found, Waiting{item, got.envelope, err})
			}
		}
		return nil
	})
	return found, err
}
