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
	"sync"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A batch of messages is stored in one transaction. These bound its memory, and the work that a crash repeats.
const (
	batchBytes    = 4 << 20
	batchMessages = 500
)

var messageName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9_-]+\.[^.]+\.\d+-\d{10,}-\d{10,}-\d+\.[0-9A-Za-z_-]+\.msg$`)
})

// An inboxReader reads this site's inbox on one link, once.
type inboxReader struct {
	worker   *linkWorker
	siteName string
	// byEvent is set if an arrival woke the agent. A file may then be half copied, so none is judged bad yet.
	byEvent bool
	served  sysremote.ChannelFilter
	// applyNow is called when what is stored should be applied before the rest is read.
	applyNow func()

	link      transport.Link
	progress  sysremote.Progress
	batch     []fetchedItem
	batchSize int

	listed  bool
	stored  int64
	yielded bool
	// undeleted are stored but still on the link, and newer are in a later release's format.
	undeleted, newer errorCount
	// fetchUpTo has the largest size that is still worth trying, for each stream on which a transfer broke off.
	fetchUpTo map[string]int64
	// unfetched are the messages that stay on the link for that reason.
	unfetched errorCount
}

// An errorCount stands for any number of errors of one kind, so that they are reported in one line.
type errorCount struct {
	n     int
	first error
}

func (c *errorCount) add(err error) { c.n, c.first = c.n+1, cmp.Or(c.first, err) }

// A fetchedItem is, or claims to be, a message.
type fetchedItem struct {
	item     transport.Item
	envelope sysremote.Envelope
	data     []byte
}

// receive moves the inbox's messages into the site.
func (r *inboxReader) receive(ctx context.Context) error {
	r.progress = sysremote.Progress{Task: "receiving"}
	err := r.list(ctx, func(items []transport.Item) error { return r.read(ctx, items) })
	if err != nil {
		r.worker.disconnect()
	}
	if r.undeleted.n > 0 {
		r.worker.logger().Warn(fmt.Sprintf("Messages that were read stay on %s (%d of them), where they do no harm: %v.",
			r.worker, r.undeleted.n, r.undeleted.first))
	}
	return err
}

func (r *inboxReader) newerFormatError() error {
	if r.newer.n == 0 {
		return nil
	}
	return fmt.Errorf("messages that cannot be read stay on %s (%d of them), such as %w", r.worker, r.newer.n, r.newer.first)
}

func (r *inboxReader) read(ctx context.Context, items []transport.Item) error {
	r.progress.Total += int64(len(items))
	backlogs := backlogsByChannel(items)
	for i, backlog := range backlogs {
		if i > 0 && backlog.muchLargerThan(backlogs[i-1]) {
			if err := r.store(ctx); err != nil {
				return err
			} else if r.stored > 0 {
				r.applyNow()
			}
		}
		if err := r.readBacklog(ctx, backlog); err != nil {
			return err
		} else if r.yielded {
			break
		}
	}
	return r.store(ctx)
}

func (r *inboxReader) readBacklog(ctx context.Context, backlog *channelBacklog) error {
	started := time.Now()
	for _, item := range backlog.items {
		if r.yielded = r.worker.shouldYield(started); r.yielded {
			break
		}
		if err := r.addToBatch(ctx, item); err != nil {
			// What was fetched over a failing link need not be fetched again.
			return cmp.Or(r.store(ctx), err)
		}
		if r.batchSize >= batchBytes || len(r.batch) >= batchMessages {
			if err := r.store(ctx); err != nil {
				return err
			}
		}
		if r.progress.Done++; r.worker.agent.options.Progress != nil {
			r.worker.agent.options.Progress(r.progress)
		}
	}
	return nil
}

// addToBatch adds an item to the batch if it is a message. It fails only if the link does.
func (r *inboxReader) addToBatch(ctx context.Context, item transport.Item) error {
	if channel, known := r.worker.otherChannels[item]; known && !r.served(channel) {
		return nil
	}
	if skip, err := r.skipTooLarge(ctx, item); skip {
		return err
	}
	got, err := r.fetch(ctx, item, true)
	bad, isBad := errors.AsType[*sysremote.BadMessageError](err)
	switch {
	case err == nil && got.data == nil: // It is for the agent of another channel.
		r.worker.otherChannels[item] = got.envelope.Channel
	case err == nil:
		r.batch = append(r.batch, got)
		r.batchSize += len(got.data)
	case isBad:
		return r.reject(ctx, item, bad)
	case errors.Is(err, sysremote.ErrNotMessage):
		r.worker.ignored[item] = !r.byEvent && !item.Recent
	case errors.Is(err, fs.ErrNotExist):
	case isInterrupted(item, err):
		return r.requestSmaller(ctx, item, err)
	case r.linkFailed(ctx, err):
		return err
	case r.byEvent:
	default:
		// What cannot be read cannot be authenticated, so it is no failure, whatever its name.
		level := slog.LevelInfo
		if messageName().MatchString(item.Name) {
			level = slog.LevelWarn
		}
		if _, told := r.worker.ignored[item]; told {
			level = slog.LevelInfo
		}
		// Windows locks a file while it is being copied.
		r.worker.ignored[item] = !isTemporary(err) && !item.Recent
		r.worker.logger().Log(ctx, level, fmt.Sprintf("Passed over %s, which cannot be read: %v.", item.Name, err))
	}
	return nil
}

// linkFailed tells a failure of the link from that of one item, such as a file that another program has locked.
func (r *inboxReader) linkFailed(ctx context.Context, err error) bool {
	if !isTemporary(err) {
		return ctx.Err() != nil
	}
	_, err = r.link.List(ctx, r.worker.address)
	return err != nil
}

// fetch reads an item's envelope, and if whole is set and its channel is served, the rest too.
func (r *inboxReader) fetch(ctx context.Context, item transport.Item, whole bool) (fetchedItem, error) {
	got := fetchedItem{item: item}
	reader, err := r.link.Get(ctx, r.worker.address, item)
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
		err = &sysremote.BadMessageError{Reason: "it is damaged: it does not start as a message does", Damaged: mayBeUnwritten(start)}
	}
	if bad, isBad := errors.AsType[*sysremote.BadMessageError](err); isBad && bad.Newer && whole {
		err = nil // Anybody can claim a newer format, so the site must authenticate the message first.
	}
	if err == nil && whole && r.served(got.envelope.Channel) {
		got.data, err = readRest(reader, start, item.Size)
	}
	return got, err
}

// mayBeUnwritten reports whether the start of a file may have yet to be copied. Some programs first fill a file with zeros.
func mayBeUnwritten(start []byte) bool {
	const magicSize = 8
	return len(start) < magicSize || start[magicSize-1] == 0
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
func (r *inboxReader) store(ctx context.Context) error {
	batch := r.batch
	if len(batch) == 0 {
		return nil
	}
	r.batch, r.batchSize = nil, 0
	messages := make([][]byte, len(batch))
	for i, got := range batch {
		messages[i] = got.data
	}
	verdicts, err := r.worker.agent.site.Receive(ctx, messages)
	if err != nil {
		return err
	}
	// They are counted first, since the link may fail before all are deleted.
	for _, verdict := range verdicts {
		if verdict == nil {
			r.stored++
		}
	}
	for i, got := range batch {
		if bad, isBad := errors.AsType[*sysremote.BadMessageError](verdicts[i]); isBad {
			err = r.reject(ctx, got.item, bad)
		} else if verdicts[i] == nil {
			e := got.envelope
			r.worker.logMessage("Received %s from %s, %d bytes.", e.Sender, e.Channel, e.Header, len(got.data))
			err = r.delete(ctx, got.item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// delete tolerates a link that may not be written, such as a write-protected stick.
func (r *inboxReader) delete(ctx context.Context, item transport.Item) error {
	err := r.link.Delete(ctx, r.worker.address, item)
	if err == nil || isTemporary(err) || ctx.Err() != nil {
		return err
	}
	r.worker.ignored[item] = true
	r.undeleted.add(err)
	return nil
}

// reject sets a bad message aside, which is what keeps it from being reported twice.
func (r *inboxReader) reject(ctx context.Context, item transport.Item, bad *sysremote.BadMessageError) error {
	if bad.Newer {
		// It stays for the upgraded agent: on a link that runs one way, nothing would send it again.
		r.worker.ignored[item] = true
		r.newer.add(fmt.Errorf("%s: %w", item.Name, bad))
		return nil
	}
	if r.byEvent {
		return nil // It may be half copied. If not, the next poll rejects it.
	}
	if item.Recent && bad.Damaged {
		r.worker.logger().Info(fmt.Sprintf("%s is left for a later run: it is still being copied, or is damaged.", item.Name), "file", item.Name)
		return nil
	}
	err := errors.ErrUnsupported
	if shelver, ok := r.link.(transport.Shelver); ok {
		err = shelver.SetAside(ctx, r.worker.address, item)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	fate := "was set aside"
	if err != nil {
		fate, r.worker.ignored[item] = "was passed over", true
	}
	r.worker.logger().Warn(fmt.Sprintf("%s %s: %s.", item.Name, fate, bad.Reason), "file", item.Name)
	return nil
}
