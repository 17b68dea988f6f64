package transport

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// consumerLifetime is how long the server keeps the consumer of a run that was killed.
const consumerLifetime = 5 * time.Minute

// listBatch is how many headers are asked for at once.
const listBatch = 256

// A natsConsumer reads the headers of an inbox's items, and deletes nothing. It makes its
// own pull requests, since the client's time out after a second, which a slow line exceeds.
type natsConsumer struct {
	session      *natsSession
	name         string
	subscription *nats.Subscription
	// replies is a channel, since the client's NextMsg would take an item with the header "Status: 503" for a failure.
	replies chan *nats.Msg
}

// A pullRequest is JetStream's request for a consumer's next messages.
type pullRequest struct {
	Batch   int           `json:"batch"`
	NoWait  bool          `json:"no_wait,omitempty"`
	Expires time.Duration `json:"expires,omitempty"`
}

func (s *natsSession) newConsumer(address string, from jetstream.DeliverPolicy) (*natsConsumer, error) {
	consumer, err := s.stream.CreateConsumer(s.ctx, jetstream.ConsumerConfig{
		FilterSubject:     s.inbox(address),
		DeliverPolicy:     from,
		AckPolicy:         jetstream.AckNonePolicy,
		HeadersOnly:       true,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: consumerLifetime,
	})
	if err != nil {
		return nil, err
	}
	replies := make(chan *nats.Msg, 2*listBatch)
	inbox, err := s.conn.ChanSubscribe(s.conn.NewInbox(), replies)
	return &natsConsumer{s, consumer.CachedInfo().Name, inbox, replies}, err
}

func (c *natsConsumer) next(request pullRequest) ([]Item, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	subject := jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + c.session.streamName + "." + c.name
	if err := c.session.conn.PublishRequest(subject, c.subscription.Subject, body); err != nil {
		return nil, err
	}
	var items []Item
	for len(items) < request.Batch {
		var msg *nats.Msg
		select {
		case msg = <-c.replies:
		case <-c.session.ctx.Done():
			return nil, c.session.ctx.Err()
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

// close may fail unnoticed, since the server forgets an unused consumer.
func (c *natsConsumer) close() {
	_ = c.subscription.Unsubscribe()
	_ = c.session.stream.DeleteConsumer(c.session.ctx, c.name)
}

func watchNATS(ctx context.Context, s *natsSession, mon *ioMonitor, address string, arrived func()) error {
	c, err := runMonitored(ctx, mon, func() (*natsConsumer, error) { return s.newConsumer(address, jetstream.DeliverNewPolicy) })
	if err != nil {
		return err
	}
	arrived()
	for {
		// A request that expires in time also shows that the server is alive.
		items, err := runMonitored(ctx, mon, func() ([]Item, error) { return c.next(pullRequest{Batch: 1, Expires: mon.timeout / 2}) })
		if err != nil {
			return err
		}
		if len(items) > 0 {
			arrived()
		}
	}
}
