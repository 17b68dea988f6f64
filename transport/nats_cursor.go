package transport

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// cursorLife is how long the server keeps the cursor of a run that was killed.
const cursorLife = 5 * time.Minute

// listBatch is how many headers are asked for at once.
const listBatch = 256

// A cursor walks the headers of an inbox's items, and consumes nothing. It
// makes its own requests: the client's give up after a second on a slow line.
type cursor struct {
	server *natsServer
	name   string
	inbox  *nats.Subscription
	// replies is a channel, since the client's NextMsg would take an item with the header "Status: 503" for a failure.
	replies chan *nats.Msg
}

// A pull is JetStream's request for a consumer's next messages.
type pull struct {
	Batch   int           `json:"batch"`
	NoWait  bool          `json:"no_wait,omitempty"`
	Expires time.Duration `json:"expires,omitempty"`
}

func (s *natsServer) newCursor(address string, from jetstream.DeliverPolicy) (*cursor, error) {
	consumer, err := s.stream.CreateConsumer(s.ctx, jetstream.ConsumerConfig{
		FilterSubject:     s.inbox(address),
		DeliverPolicy:     from,
		AckPolicy:         jetstream.AckNonePolicy,
		HeadersOnly:       true,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: cursorLife,
	})
	if err != nil {
		return nil, err
	}
	replies := make(chan *nats.Msg, 2*listBatch)
	inbox, err := s.conn.ChanSubscribe(s.conn.NewInbox(), replies)
	return &cursor{s, consumer.CachedInfo().Name, inbox, replies}, err
}

func (c *cursor) next(request pull) ([]Item, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	subject := jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + c.server.name + "." + c.name
	if err := c.server.conn.PublishRequest(subject, c.inbox.Subject, body); err != nil {
		return nil, err
	}
	var items []Item
	for len(items) < request.Batch {
		var msg *nats.Msg
		select {
		case msg = <-c.replies:
		case <-c.server.ctx.Done():
			return nil, c.server.ctx.Err()
		}
		if msg.Reply == "" { // a status, not an item
			if status := msg.Header.Get("Status"); status != "404" && status != "408" {
				return nil, errLost(fmt.Errorf("%s %s", status, msg.Header.Get("Description")))
			}
			break
		}
		item, err := natsItem(msg)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// close may fail unnoticed, since the server forgets an unused cursor.
func (c *cursor) close() {
	_ = c.inbox.Unsubscribe()
	_ = c.server.stream.DeleteConsumer(c.server.ctx, c.name)
}

func (s *natsServer) watch(ctx context.Context, w *wire, address string, arrived func()) error {
	c, err := guard(ctx, w, func() (*cursor, error) { return s.newCursor(address, jetstream.DeliverNewPolicy) })
	if err != nil {
		return err
	}
	arrived()
	for {
		// A request that expires in time also shows that the server is alive.
		items, err := guard(ctx, w, func() ([]Item, error) { return c.next(pull{Batch: 1, Expires: w.timeout / 2}) })
		if err != nil {
			return err
		}
		if len(items) > 0 {
			arrived()
		}
	}
}
