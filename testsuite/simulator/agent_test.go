package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote"
)

type half string

const (
	both        half = "runs"
	receiveOnly half = "receives"
	sendOnly    half = "sends"
)

var errCrash = errors.New("crash")

// A fuse is a context that ends at the nth durable step. A site asks its context
// before each commit, and the agent below before each step on the link.
type fuse struct {
	context.Context
	steps int
}

func (f *fuse) Err() error {
	if f.steps--; f.steps < 0 {
		return errCrash
	}
	return nil
}

// start opens the site as a new process would, knowing only what is durable.
func (s *site) start() {
	if s.Site != nil {
		s.w.must(s.Close())
	}
	var err error
	s.Site, err = sysremote.Open(s.database, s.w.options())
	s.w.must(err)
}

// run is one pass of the site's agent, which may crash.
func (s *site) run(h half) { s.runChannel(h, "") }

// someChannel returns one of the site's channels, or "" for all.
func (s *site) someChannel() string {
	topology, err := s.Topology()
	if s.w.must(err); len(topology.Channels) == 1 || s.w.chance(0.4) {
		return ""
	}
	return pick(s.w, topology.Channels...).Name
}

// runChannel is run for one channel, or for all if that is "".
func (s *site) runChannel(h half, only string) {
	w, ctx := s.w, context.Background()
	w.notef("%s %s %s", s.name, h, only)
	served := func(channel string) bool { return only == "" || channel == only }
	if w.faulty && w.chance(0.15) {
		ctx = &fuse{Context: ctx, steps: w.dice.IntN(8)}
	}
	limit := cmp.Or(w.limit, pick(w, sysremote.MinMessage, 2500, sysremote.DefaultMessage))
	var err error
	if h != sendOnly {
		err = s.receive(ctx, limit, served)
	}
	if h != receiveOnly && err == nil {
		err = s.send(ctx, limit, served)
	}
	if errors.Is(err, errCrash) {
		w.notef("  and crashes")
		s.start()
		return
	}
	w.must(err)
	stopped, err := s.Stopped()
	w.must(err)
	if len(stopped) > 0 && w.restored == nil {
		w.Fatalf("%s: %v", s.name, stopped[0])
	}
}

func (s *site) receive(ctx context.Context, limit int, served sysremote.ChannelFilter) error {
	left := slices.DeleteFunc(slices.Clone(s.inbox), func(p parcel) bool { return served(p.channel) })
	s.inbox = slices.DeleteFunc(s.inbox, func(p parcel) bool { return !served(p.channel) })
	defer func() { s.inbox = append(s.inbox, left...) }()
	if len(s.inbox) > 0 {
		var messages [][]byte
		for _, p := range s.inbox {
			messages = append(messages, p.data)
		}
		verdicts, err := s.Receive(ctx, messages)
		if err != nil {
			return err
		}
		for _, verdict := range verdicts {
			// What a former top has sent is refused once the site has turned.
			// So is a message that is two keys late, or whose sender's clock was set back between two keys.
			if p := s.inbox[0]; p.damaged != (verdict != nil) && (p.damaged || !slices.Contains(s.w.lost, p.from) && !s.w.rekeyed) {
				return fmt.Errorf("%s got the verdict %v", p.name, verdict) //nolint:errorlint // The verdict may be nil.
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			s.inbox = s.inbox[1:]
		}
	}
	done, err := s.Apply(ctx, sysremote.ApplyOptions{Polls: pick(s.w, 1, 1, 2), Limit: limit, Channels: served})
	if done.Changes > 0 {
		s.w.notef("  applies %d changes, %d of them held", done.Changes, done.Held)
	}
	return err
}

func (s *site) send(ctx context.Context, limit int, served sysremote.ChannelFilter) error {
	sendings, err := s.Outgoing(ctx, sysremote.SendOptions{Limit: limit, Channels: served})
	if err != nil {
		return err
	}
	for _, sending := range sendings {
		if err := s.sendTo(ctx, sending); err != nil {
			return err
		}
	}
	return s.Sent(ctx, sendings...)
}

func (s *site) sendTo(ctx context.Context, sending *sysremote.Sending) error {
	for {
		m, err := sending.Next(sending.Limit)
		if m == nil {
			return err
		}
		if len(m.Data) > sending.Limit {
			return fmt.Errorf("%s has %d bytes, over the limit of %d", m.Name, len(m.Data), sending.Limit)
		}
		if s.w.faulty && s.w.chance(0.03) {
			s.w.notef("  the link to %s breaks", sending.Peer.Name)
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		s.w.carry(parcel{
			from: s, to: s.w.site(sending.Peer.Name), name: sending.Channel + m.Header.String(), channel: sending.Channel, data: m.Data,
		})
		sending.Put()
	}
}
