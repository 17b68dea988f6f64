package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"
)

const (
	maxBatchSize, maxBatchItems = 4 << 20, 500
	// maxBatchTime leaves time to store a batch before a broker takes it back, as Service Bus does after a minute.
	maxBatchTime = 5 * time.Second
	// creditPause lets the client send its credit, which it would drop if a drain followed at once.
	creditPause = 50 * time.Millisecond
	// minQuietTime is how long a broker that cannot say that a queue is empty must send nothing.
	minQuietTime = 2 * time.Second
)

// An amqpReader takes a queue's messages one by one, since their sizes are unknown.
// They stay in the queue, hidden from other readers, until they are settled.
type amqpReader struct {
	monitor  *ioMonitor
	queue    string
	conn     *amqp.Conn
	session  *amqp.Session
	receiver *amqp.Receiver
	// drains is set for RabbitMQ, which answers a drain, and only after it has used the credit before that.
	// The client's drain takes the credit back, so another broker may never get to use it.
	drains    bool
	quietTime time.Duration

	// batchSize starts at one message and doubles, so that a line which is often cut still carries whole batches.
	batchSize int
	// unsettled are kept without their bodies, by item ID. Another program's messages may be alike, and so share one.
	unsettled map[string][]*amqp.Message
	// bodies are those of the latest batch.
	bodies map[string][]byte
}

type amqpBatch struct {
	items []Item
	last  bool
}

func newAMQPReader(mon *ioMonitor, conn *amqp.Conn, queue string) (*amqpReader, error) {
	began := time.Now()
	session, err := conn.NewSession(mon.ctx, nil)
	if err != nil {
		return nil, err
	}
	const manualCredit = -1
	receiver, err := session.NewReceiver(mon.ctx, queue, &amqp.ReceiverOptions{
		Credit: manualCredit, SourceCapabilities: []string{queueCapability}, RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
	})
	if err != nil {
		_ = session.Close(mon.ctx) // The first error is the one to tell.
		return nil, err
	}
	return &amqpReader{
		monitor: mon, queue: queue, conn: conn, session: session, receiver: receiver,
		drains:    conn.Properties()["product"] == "RabbitMQ",
		quietTime: min(minQuietTime+2*time.Since(began), mon.timeout/2),
		unsettled: make(map[string][]*amqp.Message),
	}, nil
}

// nextBatch returns no empty batch but the last.
func (r *amqpReader) nextBatch(skip map[string]bool) (amqpBatch, error) {
	r.bodies = make(map[string][]byte)
	var items []Item
	for size, began := 0, time.Now(); ; {
		item, body, err := r.take()
		if err != nil || item.ID == "" {
			return amqpBatch{items, true}, err
		}
		if skip[item.ID] {
			continue
		}
		items, size, r.bodies[item.ID] = append(items, item), size+len(body), body
		if size >= r.batchSize || len(items) == maxBatchItems || time.Since(began) > maxBatchTime {
			r.batchSize = min(2*size, maxBatchSize)
			return amqpBatch{items, false}, nil
		}
	}
}

// seek reads on until it has the item, which is then a batch of its own.
func (r *amqpReader) seek(wanted Item) error {
	for {
		switch item, body, err := r.take(); {
		case err != nil:
			return err
		case item.ID == "":
			return errGone()
		case item.ID == wanted.ID:
			r.bodies = map[string][]byte{item.ID: body}
			return nil
		}
	}
}

func (r *amqpReader) has(item Item) bool {
	_, ok := r.bodies[item.ID]
	return ok && len(r.unsettled[item.ID]) > 0
}

// take returns an item without an ID at the end of the queue.
func (r *amqpReader) take() (Item, []byte, error) {
	message, err := r.receive()
	if message == nil || err != nil {
		return Item{}, nil, err
	}
	body, isValue := message.Value.([]byte)
	if !isValue {
		body = bytes.Join(message.Data, nil)
	}
	// A delivery has no lasting name, so the ID is a hash, which finds the message on any connection.
	hash := sha256.New()
	name, _ := message.ApplicationProperties[amqpNameProperty].(string)
	if message.Properties != nil {
		fmt.Fprintf(hash, "%q", message.Properties.MessageID)
	}
	fmt.Fprintf(hash, "%q", name)
	hash.Write(body)
	id := hex.EncodeToString(hash.Sum(nil))
	message.Data, message.Value, message.Sequence = nil, nil, nil
	r.unsettled[id] = append(r.unsettled[id], message)
	return Item{ID: id, Name: cmp.Or(name, "message-"+id[:12]), Size: int64(len(body))}, body, nil
}

// receive returns nil at the end of the queue.
func (r *amqpReader) receive() (*amqp.Message, error) {
	if err := r.receiver.IssueCredit(1); err != nil {
		return nil, err
	}
	for began := time.Now(); ; {
		ctx, cancel := context.WithTimeout(r.monitor.ctx, creditPause)
		message, err := r.receiver.Receive(ctx, nil)
		stillWaiting := err != nil && ctx.Err() != nil && r.monitor.ctx.Err() == nil
		cancel()
		switch {
		case !stillWaiting:
			return message, err
		case r.drains:
			if err := r.receiver.DrainCredit(r.monitor.ctx, nil); err != nil {
				return nil, err
			}
			// The client also ends a drain without an error when the connection is lost.
			return r.receiver.Prefetched(), r.conn.Err()
		case min(time.Since(began), r.monitor.idleTime()) > r.quietTime:
			return nil, nil
		}
	}
}

func (r *amqpReader) settle(item Item, outcome func(context.Context, *amqp.Message) error) error {
	copies := r.unsettled[item.ID]
	if r.unsettled[item.ID] = copies[1:]; len(copies) == 1 {
		delete(r.unsettled, item.ID)
	}
	return outcome(r.monitor.ctx, copies[0])
}

// close releases what is unsettled, which a broker would otherwise count as failed deliveries.
// The broker's answer to the end of the session shows that it has seen all outcomes.
func (r *amqpReader) close() error {
	for _, copies := range r.unsettled {
		for _, message := range copies {
			if err := r.receiver.ReleaseMessage(r.monitor.ctx, message); err != nil {
				return errLost(err)
			}
		}
	}
	if err := r.session.Close(r.monitor.ctx); err != nil {
		return errLost(err)
	}
	return nil
}
