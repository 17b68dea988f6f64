package agent

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"example.org/dbremote/transport"
)

// list connects, and calls read with the items that are worth reading: once, or on a queue for each batch.
// Sorting by name puts a sender's messages in order, so that a half-read inbox seldom shows a gap.
func (r *inboxReader) list(ctx context.Context, read func([]transport.Item) error) error {
	w := r.worker
	connections, err := w.connect(1)
	if err != nil {
		return err
	}
	r.link = connections[0]
	ignored, otherChannels := w.ignored, w.otherChannels
	w.ignored, w.otherChannels = make(map[transport.Item]bool), make(map[transport.Item]string)
	started := time.Now()
	for items, err := range batches(ctx, r.link, w.address) {
		if !r.listed {
			w.listTime = time.Since(started)
		}
		if err != nil {
			w.ignored, w.otherChannels = ignored, otherChannels
			return err
		}
		// A queue is read from its head again, so yielding before anything is stored might never get further.
		if r.yielded = r.stored > 0 && len(items) > 0 && w.shouldYield(started); r.yielded {
			break
		}
		r.listed = true
		keepListed(w.ignored, ignored, items)
		keepListed(w.otherChannels, otherChannels, items)
		wanted := slices.DeleteFunc(slices.Clone(items), func(item transport.Item) bool {
			// To open and close the site's own file would drop SQLite's locks on it.
			return w.ignored[item] || isDatabaseFile(w.agent.options.Database, item.Name)
		})
		slices.SortFunc(wanted, func(a, b transport.Item) int { return cmp.Compare(a.Name, b.Name) })
		if err := read(wanted); err != nil || r.yielded {
			return err
		}
	}
	return nil
}

func batches(ctx context.Context, link transport.Link, address string) iter.Seq2[[]transport.Item, error] {
	if queue, ok := link.(transport.Queue); ok {
		return queue.Batches(ctx, address)
	}
	return func(yield func([]transport.Item, error) bool) { yield(link.List(ctx, address)) }
}

// keepListed copies what is known of the items, so that those which have left the inbox are forgotten.
func keepListed[V comparable](kept, known map[transport.Item]V, items []transport.Item) {
	for _, item := range items {
		if value, ok := known[item]; ok {
			kept[item] = value
		}
	}
}
