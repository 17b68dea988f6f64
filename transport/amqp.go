package transport

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"strings"

	"github.com/Azure/go-amqp"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

const (
	amqpNameProperty = "dbremote_name"
	// amqpOverhead holds the sections beside the body, with the longest name and what a broker adds.
	amqpOverhead = 1024
	// queueCapability is what makes IBM MQ and ActiveMQ Artemis take an address for a queue, not a topic.
	queueCapability = "queue"
)

// amqpLink is a [Queue].
type amqpLink struct {
	*sessionLink[*amqpSession, *amqpSession]
}

func (l amqpLink) Batches(ctx context.Context, address string) iter.Seq2[[]Item, error] {
	return func(yield func([]Item, error) bool) {
		if err := checkName("address", address); err != nil {
			yield(nil, linkError(err, l.in.url))
			return
		}
		defer l.release(ctx)
		// A new connection starts at the head of the queue again.
		seen := make(map[string]bool)
		for {
			batch, err := l.nextBatch(ctx, address, maps.Clone(seen))
			if !yield(batch.items, err) || err != nil || batch.last {
				return
			}
			for _, item := range batch.items {
				seen[item.ID] = true
			}
		}
	}
}

// nextBatch does not say "try later" if the line keeps breaking off within the queue's first message. That
// can be neither passed over nor deleted unread, and does not show who should be asked for smaller ones.
func (l amqpLink) nextBatch(ctx context.Context, address string, skip map[string]bool) (amqpBatch, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		batch, err := callWithRetry(ctx, l.in, func(s *amqpSession) (amqpBatch, error) { return s.nextBatch(address, skip) })
		cut, ok := errors.AsType[*Error](err)
		if !ok || cut.InterruptedAfter == 0 || len(skip) > 0 {
			return batch, err
		}
		if attempt == attempts {
			return batch, linkError(newError(TooLarge,
				fmt.Sprintf("the line keeps breaking off after about %d bytes, within the first message of the queue", cut.InterruptedAfter),
				fmt.Sprintf("set max_message to %d at the sites that send to it, purge the queue, and have them resend",
					max(cut.InterruptedAfter/2, minTransfer))), l.in.url)
		}
	}
}

// release gives back what was taken and not deleted. If that fails, ending the connection does the same.
func (l amqpLink) release(ctx context.Context) {
	if r := l.in; r.monitor != nil && r.monitor.run(ctx, r.session.stopReading) != nil {
		r.dropSession()
	}
}

func (l amqpLink) FitQueue(ctx context.Context, address string, limit int) (int, error) {
	if err := checkName("address", address); err != nil {
		return 0, linkError(err, l.out.url)
	}
	return callWithRetry(ctx, l.out, func(s *amqpSession) (int, error) { return s.fit(address, limit) })
}

// amqpSession keeps each inbox as a queue. It writes to one and reads one at a time, since brokers
// limit the links of a connection. Each has an AMQP session of its own, which a refusal may end.
type amqpSession struct {
	monitor *ioMonitor
	conn    *amqp.Conn
	prefix  string
	writer  *amqpWriter // nil for none
	reader  *amqpReader // nil for none
}

type amqpWriter struct {
	queue   string
	session *amqp.Session
	*amqp.Sender
}

func (s *amqpSession) queue(address string) string {
	if strings.HasPrefix(s.prefix, "/") { // RabbitMQ's addresses are paths, with escapes.
		return s.prefix + httpbinding.EscapePath(address, true)
	}
	return s.prefix + address
}

func (s *amqpSession) translateError(err error) error { return translateAMQPError(err) }

func (s *amqpSession) logout() { _ = s.conn.Close() }

func (s *amqpSession) startWriting(address string) error {
	ctx, queue := s.monitor.ctx, s.queue(address)
	if s.writer != nil && s.writer.queue == queue {
		return nil
	}
	s.stopWriting()
	session, err := s.conn.NewSession(ctx, nil)
	if err != nil {
		return err
	}
	s.writer = &amqpWriter{queue: queue, session: session}
	s.writer.Sender, err = session.NewSender(ctx, queue, &amqp.SenderOptions{
		TargetCapabilities: []string{queueCapability}, SettlementMode: amqp.SenderSettleModeUnsettled.Ptr(),
	})
	if err != nil {
		s.stopWriting()
	}
	return err
}

// stopWriting ignores errors: all that was put is already durable.
func (s *amqpSession) stopWriting() {
	if s.writer != nil {
		_ = s.writer.session.Close(s.monitor.ctx)
		s.writer = nil
	}
}

func (s *amqpSession) fit(address string, limit int) (int, error) {
	if err := s.startWriting(address); err != nil {
		return 0, err
	}
	most, limit := s.writer.MaxMessageSize(), min(limit, maxBrokerItem)
	switch {
	case most == 0 || most >= uint64(limit)+amqpOverhead:
		return limit, nil
	case most <= amqpOverhead:
		return 0, newError(TooLarge, fmt.Sprintf("no message fits in the queue's limit of %d bytes", most), "raise it")
	}
	return int(most) - amqpOverhead, nil
}

func (s *amqpSession) put(address, name string, data []byte) error {
	if err := s.startWriting(address); err != nil {
		return err
	}
	err := s.writer.send(s.monitor.ctx, name, data)
	if err != nil {
		s.stopWriting()
	}
	return err
}

// send returns once the broker has accepted the message. The client's Send would also take a released one for sent.
func (w *amqpWriter) send(ctx context.Context, name string, data []byte) error {
	const normalPriority = 4
	receipt, err := w.SendWithReceipt(ctx, &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: true, Priority: normalPriority},
		Properties:            &amqp.MessageProperties{MessageID: rand.Text(), ContentType: new("application/octet-stream")},
		ApplicationProperties: map[string]any{amqpNameProperty: name},
		Data:                  [][]byte{data},
	}, nil)
	if err != nil {
		return err
	}
	state, err := receipt.Wait(ctx)
	if err != nil {
		return err
	}
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return nil
	case *amqp.StateRejected:
		if state.Error != nil {
			return state.Error
		}
		return errFull(fmt.Errorf("%s rejected the message", w.queue)) // RabbitMQ gives no reason.
	case *amqp.StateReleased:
		return errNoQueue(fmt.Errorf("%s leads to no queue", w.queue))
	}
	return errBusy(fmt.Errorf("%s did not take the message", w.queue))
}

func (s *amqpSession) startReading(address string) (err error) {
	if s.reader != nil && s.reader.queue == s.queue(address) {
		return nil
	}
	if err := s.stopReading(); err != nil {
		return err
	}
	s.reader, err = newAMQPReader(s.monitor, s.conn, s.queue(address))
	return err
}

func (s *amqpSession) stopReading() error {
	reader := s.reader
	if s.reader = nil; reader == nil {
		return nil
	}
	return reader.close()
}

func (s *amqpSession) nextBatch(address string, skip map[string]bool) (amqpBatch, error) {
	if err := s.startReading(address); err != nil {
		return amqpBatch{}, err
	}
	return s.reader.nextBatch(skip)
}

// fromStart reads the queue from its head, and then gives back what it took.
func (s *amqpSession) fromStart(address string, read func(*amqpReader) error) error {
	if err := s.stopReading(); err != nil {
		return err
	}
	if err := s.startReading(address); err != nil {
		return err
	}
	if err := read(s.reader); err != nil {
		_ = s.stopReading() // The first error is the one to tell.
		return err
	}
	return s.stopReading()
}

func (s *amqpSession) list(address string) (items []Item, err error) {
	err = s.fromStart(address, func(r *amqpReader) error {
		for {
			batch, err := r.nextBatch(nil)
			if items = append(items, batch.items...); err != nil || batch.last {
				return err
			}
		}
	})
	return items, err
}

// onItem calls op with a reader whose latest batch has the item. If none has, the queue is searched.
func (s *amqpSession) onItem(address string, item Item, op func(*amqpReader) error) error {
	if r := s.reader; r != nil && r.queue == s.queue(address) && r.has(item) {
		return op(r)
	}
	return s.fromStart(address, func(r *amqpReader) error {
		if err := r.seek(item); err != nil {
			return err
		}
		return op(r)
	})
}

func (s *amqpSession) get(address string, item Item) (body io.ReadCloser, err error) {
	err = s.onItem(address, item, func(r *amqpReader) error {
		body = io.NopCloser(bytes.NewReader(r.bodies[item.ID]))
		return nil
	})
	return body, err
}

func (s *amqpSession) remove(address string, item Item) error {
	return s.onItem(address, item, func(r *amqpReader) error { return r.settle(item, r.receiver.AcceptMessage) })
}

// setAside rejects the message, which sends it to the queue's dead-letter queue.
func (s *amqpSession) setAside(address string, item Item) error {
	return s.onItem(address, item, func(r *amqpReader) error {
		return r.settle(item, func(ctx context.Context, message *amqp.Message) error {
			return r.receiver.RejectMessage(ctx, message, nil)
		})
	})
}
