package transport

import (
	"errors"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func (s *natsSession) findStream() (err error) {
	s.stream, err = s.js.Stream(s.ctx, s.streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s.stream, err = s.makeStream()
	}
	if isOneOf(err, []error{nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled, jetstream.ErrJetStreamNotEnabledForAccount}) {
		return newServerError(Refused, "the server offers this user no JetStream", "enable it in the server's configuration")
	}
	if err != nil {
		return err
	}
	if flaw := s.whyUnsuitable(s.stream.CachedInfo().Config); flaw != "" {
		return newServerError(WrongAddress, "the stream "+s.streamName+" "+flaw, "change the stream, or name a new one in the URL")
	}
	return nil
}

func (s *natsSession) makeStream() (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name:        s.streamName,
		Description: "Messages between dbremote sites",
		Subjects:    []string{s.subjects()},
		Storage:     jetstream.FileStorage,
		Discard:     jetstream.DiscardNew,
		AllowDirect: true,
	}
	if s.conn.ConnectedClusterName() != "" {
		// Direct reads save encoding, but any replica answers them, even one that lags.
		config.Replicas, config.AllowDirect = 3, false
	}
	stream, err := s.js.CreateStream(s.ctx, config)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jsNotClustered {
		// A lone leaf node gives its own name as that of a cluster.
		config.Replicas, config.AllowDirect = 1, true
		stream, err = s.js.CreateStream(s.ctx, config)
	}
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse): // another site was quicker
		return s.js.Stream(s.ctx, s.streamName)
	case refused && config.Replicas > 1 && (refusal.ErrorCode == jsTooFewServers || refusal.ErrorCode == jsServerExhausted):
		// Settling for fewer copies is for a person to decide.
		return nil, newServerError(Refused, "the cluster cannot keep three replicas of a new stream",
			"start all its servers, or make the stream yourself with fewer").withDetail(err)
	case refused && refusal.Code == http.StatusBadRequest:
		return nil, newServerError(Refused, "the server will not make the stream "+s.streamName,
			"make it yourself within the account's limits, with the subject "+s.subjects()).withDetail(err)
	}
	return stream, err
}

// whyUnsuitable says why a stream that somebody else made would lose messages, or not take them.
func (s *natsSession) whyUnsuitable(c jetstream.StreamConfig) string {
	switch {
	case !slices.Contains(c.Subjects, s.subjects()):
		return "lacks the subject " + s.subjects()
	case c.Storage != jetstream.FileStorage:
		return "is not kept in files"
	case c.Retention != jetstream.LimitsPolicy:
		return "does not have limits retention"
	case c.MaxAge > 0:
		return "lets messages expire"
	case (c.MaxBytes > 0 || c.MaxMsgs > 0) && c.Discard != jetstream.DiscardNew, c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject:
		return "discards old messages when it is full"
	case c.DenyDelete:
		return "forbids deleting"
	case c.NoAck:
		return "does not acknowledge messages"
	}
	return ""
}
