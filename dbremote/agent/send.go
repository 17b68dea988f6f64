package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// recordEvery bounds how much of a long sending is repeated after a crash.
const recordEvery = 5 * time.Second

type sendResult struct {
	messages int64
	yielded  bool
	// streams has an entry for each peer and channel that was tried, nil if all went well.
	streams map[string]error
}

// send puts the sendings' messages on the link and records them as sent. It tries
// every peer, since a failure may be one inbox's; a link that is down fails at once.
func (w *linkWorker) send(ctx context.Context, sendings []*sysremote.Sending) (sendResult, error) {
	result := sendResult{streams: make(map[string]error)}
	connections, err := w.connect(w.connectionCount(len(sendings)))
	if err != nil {
		w.disconnect()
		return result, err
	}
	queue := make(chan *sysremote.Sending, len(sendings))
	for _, sending := range sendings {
		queue <- sending
	}
	close(queue)

	var senders sync.WaitGroup
	var mu sync.Mutex
	for _, connection := range connections {
		senders.Go(func() {
			for sending := range queue {
				if ctx.Err() != nil {
					return
				}
				n, yielded, err := w.sendTo(ctx, connection, sending)
				if w.sendSmaller(ctx, err, sendings) {
					yielded, err = true, nil // What is due is planned anew.
				}
				mu.Lock()
				result.messages, result.yielded = result.messages+n, result.yielded || yielded
				name := streamName(sending.Peer.Name, sending.Channel)
				result.streams[name] = withPeerName(name, err)
				mu.Unlock()
				if yielded {
					return
				}
			}
		})
	}
	senders.Wait()
	// The messages are already on the link, so a crash before this only repeats them.
	if err = w.agent.site.Sent(context.WithoutCancel(ctx), sendings...); err != nil {
		w.disconnect()
	}
	return result, err
}

// connectionCount is how many connections to send on. On a folder, several overlap their waits for the disk.
// A server may limit logins, so it gets one unless more are asked for. A rate limit holds
// for each connection, so a link that has one gets only one.
func (w *linkWorker) connectionCount(peers int) int {
	workers := w.agent.options.Workers
	if _, isFolder := transport.Folder(w.link.Settings.URL); isFolder && workers == 0 {
		workers = folderWorkers
	}
	if w.link.Settings.RateLimit > 0 {
		return 1
	}
	return max(min(peers, workers), 1)
}

// withPeerName names the peer in a failure, unless it is one that all peers on the link may share.
func withPeerName(peer string, err error) error {
	if failure, ok := errors.AsType[*transport.Error](err); err == nil || ok && failure.Kind == transport.Unreachable {
		return err
	}
	return fmt.Errorf("sending to %s: %w", peer, err)
}

// sendTo makes each message while the one before is being put, and returns how many were put.
func (w *linkWorker) sendTo(ctx context.Context, link transport.Link, sending *sysremote.Sending) (sent int64, yielded bool, err error) {
	if sending.Reminder && w.hasUnread(ctx, link, sending) {
		return 0, false, nil
	}
	limit, err := messageLimit(ctx, link, w.addressOf(sending.Peer), sending.Limit)
	if err != nil {
		return 0, false, err
	}
	started := time.Now()
	recorded, largest := started, 0
	put := make(chan error)
	next, err := sending.Next(limit)
	for next != nil && err == nil {
		if sent > 0 && w.shouldYield(started) {
			return sent, true, nil
		}
		message := next
		go func() { put <- link.Put(ctx, w.addressOf(sending.Peer), message.Name, message.Data) }()
		next, err = sending.Next(limit)
		if err := <-put; err != nil {
			return sent, false, blameSize(err, len(message.Data), largest)
		}
		sending.Put()
		sent, largest = sent+1, max(largest, len(message.Data))
		w.logMessage("Sent %s to %s, %d bytes.", sending.Peer.Name, sending.Channel, message.Header, len(message.Data))
		if err == nil && next != nil && time.Since(recorded) > recordEvery {
			err, recorded = w.agent.site.Sent(ctx, sending), time.Now()
		}
	}
	return sent, false, err
}

func messageLimit(ctx context.Context, link transport.Link, address string, limit int) (int, error) {
	if queue, ok := link.(transport.Queue); ok {
		var err error
		if limit, err = queue.FitQueue(ctx, address, limit); err != nil {
			return 0, err
		}
	}
	sizer, ok := link.(transport.Sizer)
	if !ok {
		return limit, nil
	}
	fitting, err := sizer.Fit(ctx, limit)
	if errors.Is(err, errors.ErrUnsupported) {
		return limit, nil
	}
	return fitting, err
}
