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
		served = picking(topology, []string{strings.ToLower(a.options.Channel)})
	}
	lanes := a.lanes(topology, served)
	for _, name := range slices.Sorted(maps.Keys(lanes)) {
		found, err := lanes[name].waiting(ctx)
		found = slices.DeleteFunc(found, func(w Waiting) bool {
			return w.Err == nil && !a.takes(topology, served, lanes[name])(w.Envelope.Channel)
		})
		all, failures = append(all, found...), append(failures, err)
	}
	return all, errors.Join(failures...)
}

func (l *lane) waiting(ctx context.Context) ([]Waiting, error) {
	defer l.close()
	in, items, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	var found []Waiting
	for _, item := range items {
		got, err := in.fetch(ctx, item, false)
		if in.linkFailed(ctx, err) {
			return found, errors.Join(err, ctx.Err())
		}
		if !errors.Is(err, sysremote.ErrNotMessage) && !errors.Is(err, fs.ErrNotExist) {
			found = append(found, Waiting{item, got.envelope, err})
		}
	}
	return found, nil
}
