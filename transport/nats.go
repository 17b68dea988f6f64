package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.org/dbremote/internal/inboxname"
)

const (
	natsNameHeader = "Dbremote-Name"
	// natsOverhead holds the headers, with the longest name fully escaped.
	natsOverhead = 3*inboxname.MaxSize + 64
)

// JetStream's error codes that its client does not name.
const (
	jsAccountExhausted jetstream.ErrorCode = 10002
	jsTooFewServers    jetstream.ErrorCode = 10005
	jsServerExhausted  jetstream.ErrorCode = 10023
	jsStorageExhausted jetstream.ErrorCode = 10047
	jsNotClustered     jetstream.ErrorCode = 10074
	jsStoreFailed      jetstream.ErrorCode = 10077
)

// natsSession keeps inboxes as subjects of one JetStream stream.
type natsSession struct {
	ctx        context.Context // ends with the session, and its cause says why
	conn       *nats.Conn
	js         jetstream.JetStream
	streamName string
	stream     jetstream.Stream
}

// subjects is the pattern of all the stream's subjects.
func (s *natsSession) subjects() string { return "dbremote." + s.streamName + ".>" }

// subject escapes the address into a single token with no wildcard.
func (s *natsSession) subject(area, address string) string {
	var token strings.Builder
	for _, b := range []byte(strings.ToLower(address)) {
		if isNATSNameChar(rune(b)) {
			token.WriteByte(b)
		} else {
			fmt.Fprintf(&token, "%%%02X", b)
		}
	}
	return "dbremote." + s.streamName + "." + area + "." + token.String()
}

func isNATSNameChar(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_'
}

func (s *natsSession) inbox(address string) string { return s.subject("inbox", address) }

func (s *natsSession) translateError(err error) error {
	if cause := context.Cause(s.ctx); errors.Is(cause, nats.ErrPermissionViolation) {
		return errDenied(cause).withScope(scopeServer)
	} else if errors.Is(cause, nats.ErrConnectionClosed) && errors.Is(err, context.Canceled) {
		return errLost(cause)
	}
	switch {
	case isOneOf(err, []error{nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired, nats.ErrNkeysNotSupported}):
		return errLogin(err)
	case err != nil && mentions(err.Error(), "authentication timeout"): // The line was too slow for the login.
		return errLost(err)
	case errors.Is(err, nats.ErrMaxPayload):
		return errTooLarge(err)
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return errGone()
	case isOneOf(err, []error{nats.ErrConnectionClosed, nats.ErrStaleConnection, nats.ErrNoServers, nats.ErrMaxConnectionsExceeded,
		// The stream was deleted or is moving. A new session finds or makes it.
		nats.ErrNoResponders, jetstream.ErrNoStreamResponse, jetstream.ErrStreamNotFound}):
		return errLost(err)
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return translateJetStreamError(refusal)
	}
	return err
}

func translateJetStreamError(err *jetstream.APIError) error {
	switch err.ErrorCode {
	case jsAccountExhausted, jsServerExhausted, jsStorageExhausted, jsStoreFailed:
		return errFull(err)
	case jetstream.JSErrCodeStreamMessageExceedsMaximum:
		return errTooLarge(err)
	}
	if err.Code == 503 {
		return errBusy(err)
	}
	return err
}

func (s *natsSession) logout() { s.conn.Close() }

func (s *natsSession) fit(limit int) (int, error) {
	most := min(int64(limit), s.conn.MaxPayload(), maxBrokerItem)
	if room := s.stream.CachedInfo().Config.MaxBytes; room > 0 {
		most = min(most, room-natsOverhead) // The stream also stores the subject.
	}
	if own := s.stream.CachedInfo().Config.MaxMsgSize; own > 0 {
		most = min(most, int64(own))
	}
	return int(most) - natsOverhead, nil
}

func (s *natsSession) put(address, name string, data []byte) error {
	return s.publish(s.inbox(address), name, data)
}

// publish returns once the stream has stored the item.
func (s *natsSession) publish(subject, name string, data []byte) error {
	header := nats.Header{natsNameHeader: {url.PathEscape(name)}}
	_, err := s.js.PublishMsg(s.ctx, &nats.Msg{Subject: subject, Header: header, Data: data})
	return err
}

func (s *natsSession) list(address string) ([]Item, error) {
	c, err := s.newConsumer(address, jetstream.DeliverAllPolicy)
	if err != nil {
		return nil, err
	}
	defer c.close()
	var items []Item
	for {
		batch, err := c.next(pullRequest{Batch: listBatch, NoWait: true})
		if err != nil || len(batch) == 0 {
			return items, err
		}
		items = append(items, batch...)
	}
}

// An item's ID is its subject and its place in the stream.
func natsItem(msg *nats.Msg) (Item, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return Item{}, err
	}
	size, _ := strconv.ParseInt(msg.Header.Get(nats.MsgSize), 10, 64)
	return Item{ID: fmt.Sprint(msg.Subject, " ", meta.Sequence.Stream), Name: unescape(msg.Header.Get(natsNameHeader)), Size: size}, nil
}

func (s *natsSession) sequence(address string, item Item) (uint64, error) {
	subject, number, _ := strings.Cut(item.ID, " ")
	sequence, err := strconv.ParseUint(number, 10, 64)
	if err != nil || subject != s.inbox(address) {
		return 0, errGone()
	}
	return sequence, nil
}

func (s *natsSession) read(address string, item Item) ([]byte, error) {
	sequence, err := s.sequence(address, item)
	if err != nil {
		return nil, err
	}
	msg, err := s.stream.GetMsg(s.ctx, sequence)
	if item.Size == 0 && errors.Is(err, nats.ErrNoResponders) {
		return nil, nil // The client takes an empty item with the header "Status: 503" for the server's answer.
	} else if err != nil {
		return nil, err
	}
	return msg.Data, nil
}

func (s *natsSession) get(address string, item Item) (io.ReadCloser, error) {
	data, err := s.read(address, item)
	return io.NopCloser(bytes.NewReader(data)), err
}

func (s *natsSession) remove(address string, item Item) error {
	sequence, err := s.sequence(address, item)
	if err != nil {
		return err
	}
	err = s.stream.DeleteMsg(s.ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// No code says that it was gone already, so look.
		if _, err := s.stream.GetMsg(s.ctx, sequence); err != nil {
			return err
		}
	}
	return err
}

func (s *natsSession) setAside(address string, item Item) error {
	data, err := s.read(address, item)
	if err != nil {
		return err
	}
	if err := s.publish(s.subject("aside", address), item.Name, data); err != nil {
		return err
	}
	return s.remove(address, item)
}
