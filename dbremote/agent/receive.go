package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A batch is stored in one transaction. These bound its memory, and the work that a crash repeats.
const (
	batchBytes    = 4 << 20
	batchMessages = 500
)

var messageName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9_-]+\.[^.]+\.\d+-\d{10,}-\d{10,}-\d+\.[0-9A-Za-z_-]+\.msg$`)
})

// An inbox is one reading of this site's inbox on a link.
type inbox struct {
	lane *lane
	link transport.Link
	// prompt is set if an event woke the agent, when a file may be half copied.
	prompt bool
	served sysremote.ChannelFilter
	// ready is called when what is stored should be applied before the rest is read.
	ready func()
	// gaveWay is set if some is left for the next reading.
	gaveWay  bool
	progress sysremote.Progress

	batch   []arrival
	batched int

	stored     int64
	unremoved  int
	whyRemains error
	// newer counts the messages of a later release, and firstNewer describes one.
	newer      int
	firstNewer error
}

// An arrival is an item that is, or claims to be, a message.
type arrival struct {
	item     transport.Item
	envelope sysremote.Envelope
	data     []byte
}

// receive moves the inbox's messages into the site.
func (l *lane) receive(ctx context.Context, why cause, served sysremote.ChannelFilter, ready func()) outcome {
	o := outcome{lane: l, received: why}
	in, items, err := l.list(ctx)
	if err != nil {
		o.err, o.down = err, true
		return o
	}
	in.prompt, in.served, in.ready = why == prompted, served, ready
	err = in.read(ctx, items)
	if in.unremoved > 0 {
		l.agent.options.Logger.Warn(fmt.Sprintf("Messages that were read stay on %s (%d of them), where they do no harm: %v.", l, in.unremoved, in.whyRemains))
	}
	if in.newer > 0 {
		o.notices = []error{fmt.Errorf("messages that cannot be read stay on %s (%d of them), such as %w", l, in.newer, in.firstNewer)}
	}
	o.messages, o.err, o.down, o.gaveWay = in.stored, err, temporary(err), in.gaveWay
	return o
}

// list returns the items that are worth reading. Names put a sender's messages
// in order, so that a half-read inbox seldom shows a gap.
func (l *lane) list(ctx context.Context) (*inbox, []transport.Item, error) {
	connections, err := l.connect(1)
	if err != nil {
		return nil, nil, err
	}
	started := time.Now()
	items, err := connections[0].List(ctx, l.address)
	if l.listing = time.Since(started); err != nil {
		return nil, nil, err
	}
	passed, left := make(map[transport.Item]bool), make(map[transport.Item]string)
	items = slices.DeleteFunc(items, func(item transport.Item) bool {
		if l.passed[item] {
			passed[item] = true
		}
		if channel, known := l.left[item]; known {
			left[item] = channel
		}
		// To open and close the site's own file would drop SQLite's locks on it.
		return passed[item] || partOf(l.agent.options.Database, item.Name)
	})
	l.passed, l.left = passed, left
	slices.SortFunc(items, func(a, b transport.Item) int { return cmp.Compare(a.Name, b.Name) })
	return &inbox{lane: l, link: connections[0]}, items, nil
}

func (in *inbox) read(ctx context.Context, items []transport.Item) error {
	in.progress = sysremote.Progress{Task: "receiving", Total: int64(len(items))}
	piles := pilesOf(items)
	for i, p := range piles {
		if i > 0 && p.dwarfs(piles[i-1]) {
			if err := in.store(ctx); err != nil {
				return err
			} else if in.stored > 0 {
				in.ready()
			}
		}
		if err := in.readPile(ctx, p); err != nil {
			return err
		} else if in.gaveWay {
			break
		}
	}
	return in.store(ctx)
}

func (in *inbox) readPile(ctx context.Context, p *pile) error {
	started := time.Now()
	for _, item := range p.items {
		if in.gaveWay = in.lane.givesWay(started); in.gaveWay {
			break
		}
		if err := in.take(ctx, item); err != nil {
			// What was fetched over a failing link need not be fetched again.
			return cmp.Or(in.store(ctx), err)
		}
		if in.batched >= batchBytes || len(in.batch) >= batchMessages {
			if err := in.store(ctx); err != nil {
				return err
			}
		}
		if in.progress.Done++; in.lane.agent.options.Progress != nil {
			in.lane.agent.options.Progress(in.progress)
		}
	}
	return nil
}

// take adds an item to the batch if it is a message. It fails only if the link does.
func (in *inbox) take(ctx context.Context, item transport.Item) error {
	if channel, known := in.lane.left[item]; known && !in.served(channel) {
		return nil
	}
	got, err := in.fetch(ctx, item, true)
	bad, isBad := errors.AsType[*sysremote.BadMessageError](err)
	switch {
	case err == nil && got.data == nil: // It is for the agent of another channel.
		in.lane.left[item] = got.envelope.Channel
	case err == nil:
		in.batch = append(in.batch, got)
		in.batched += len(got.data)
	case isBad:
		return in.reject(ctx, item, bad)
	case errors.Is(err, sysremote.ErrNotMessage):
		in.lane.passed[item] = !in.prompt
	case errors.Is(err, fs.ErrNotExist):
	case in.linkFailed(ctx, err):
		return err
	case in.prompt:
	default:
		// What cannot be read cannot be authenticated, so it is no failure, whatever its name.
		level := slog.LevelInfo
		if messageName().MatchString(item.Name) {
			level = slog.LevelWarn
		}
		in.lane.passed[item] = !temporary(err)
		in.lane.agent.options.Logger.Log(ctx, level, fmt.Sprintf("Passed over %s, which cannot be read: %v.", item.Name, err))
	}
	return nil
}

// linkFailed tells a failure of the link from that of one item, such as a file that another program has locked.
func (in *inbox) linkFailed(ctx context.Context, err error) bool {
	if !temporary(err) {
		return ctx.Err() != nil
	}
	_, err = in.link.List(ctx, in.lane.address)
	return err != nil
}

// fetch reads an item's envelope, and with whole the rest of a message on a served channel too.
func (in *inbox) fetch(ctx context.Context, item transport.Item, whole bool) (arrival, error) {
	got := arrival{item: item}
	reader, err := in.link.Get(ctx, in.lane.address, item)
	if err != nil {
		return got, err
	}
	defer reader.Close()
	start, err := io.ReadAll(io.LimitReader(reader, sysremote.EnvelopeSize))
	if err != nil {
		return got, err
	}
	got.envelope, err = sysremote.Inspect(start)
	if errors.Is(err, sysremote.ErrNotMessage) && messageName().MatchString(item.Name) {
		err = &sysremote.BadMessageError{Reason: "it is damaged: it does not start as a message does"}
	}
	if bad, isBad := errors.AsType[*sysremote.BadMessageError](err); isBad && bad.Newer && whole {
		err = nil // Anybody can claim a newer format, so the site must authenticate the message first.
	}
	if err == nil && whole && in.served(got.envelope.Channel) {
		got.data, err = readRest(reader, start, item.Size)
	}
	return got, err
}

// readRest never reads much more than the largest message. size is only a hint,
// which for mail counts the encoding too.
func readRest(reader io.Reader, start []byte, size int64) ([]byte, error) {
	if size <= 2*sysremote.MaxMessage {
		data := bytes.NewBuffer(append(make([]byte, 0, max(size, 0)+bytes.MinRead), start...))
		if _, err := data.ReadFrom(io.LimitReader(reader, sysremote.MaxMessage)); err != nil {
			return nil, err
		}
		if data.Len() <= sysremote.MaxMessage {
			return data.Bytes(), nil
		}
	}
	return nil, &sysremote.BadMessageError{Reason: "it is damaged: it is larger than any message"}
}

// store hands the batch to the site, and only then deletes it from the link:
// a crash in between repeats messages, where the other order would lose them.
func (in *inbox) store(ctx context.Context) error {
	batch := in.batch
	if len(batch) == 0 {
		return nil
	}
	in.batch, in.batched = nil, 0
	messages := make([][]byte, len(batch))
	for i, got := range batch {
		messages[i] = got.data
	}
	verdicts, err := in.lane.agent.site.Receive(ctx, messages)
	if err != nil {
		return err
	}
	for _, verdict := range verdicts {
		if verdict == nil {
			in.stored++
		}
	}
	for i, got := range batch {
		if bad, isBad := errors.AsType[*sysremote.BadMessageError](verdicts[i]); isBad {
			err = in.reject(ctx, got.item, bad)
		} else if verdicts[i] == nil {
			e := got.envelope
			in.lane.agent.options.Logger.Info(fmt.Sprintf("Received %s from %s, %d bytes.", e.Header, streamName(e.Sender, e.Channel), len(got.data)),
				"peer", e.Sender, "channel", e.Channel, "header", e.Header.String(), "offset", int64(e.Header.To), "bytes", len(got.data))
			err = in.remove(ctx, got.item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// remove tolerates a link that may not be written, such as a write-protected stick.
func (in *inbox) remove(ctx context.Context, item transport.Item) error {
	err := in.link.Delete(ctx, in.lane.address, item)
	if err == nil || temporary(err) || ctx.Err() != nil {
		return err
	}
	in.lane.passed[item] = true
	in.unremoved++
	in.whyRemains = cmp.Or(in.whyRemains, err)
	return nil
}

// reject sets a bad message aside, which is what keeps it from being reported twice.
func (in *inbox) reject(ctx context.Context, item transport.Item, bad *sysremote.BadMessageError) error {
	if bad.Newer {
		// It stays for the upgraded agent: on a link that runs one way, nothing would send it again.
		in.lane.passed[item] = true
		in.newer++
		in.firstNewer = cmp.Or(in.firstNewer, fmt.Errorf("%s: %w", item.Name, bad))
		return nil
	}
	if in.prompt {
		return nil // If it is not being copied just now, the next poll finds it as bad.
	}
	err := errors.ErrUnsupported
	if shelver, ok := in.link.(transport.Shelver); ok {
		err = shelver.SetAside(ctx, in.lane.address, item)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	fate := "was set aside"
	if err != nil {
		fate, in.lane.passed[item] = "was passed over", true
	}
	in.lane.agent.options.Logger.Warn(fmt.Sprintf("%s %s: %s.", item.Name, fate, bad.Reason), "file", item.Name)
	return nil
}
