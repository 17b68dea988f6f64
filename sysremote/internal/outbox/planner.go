// Package outbox decides what is due to each peer, and frames and seals it as messages.
package outbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// Options tune what is sent.
type Options struct {
	// Limit is the most bytes in a message. Zero means DefaultMessage.
	Limit int
	// Prompt is set if this call was made early, on an event, and so brings no probe nearer.
	Prompt bool
	// ProbeAfter is the longest silence before a peer that owes a confirmation is probed. Zero means a day.
	ProbeAfter time.Duration
	// Only names one peer to send to, whatever its SEND EVERY or SEND AT.
	Only string
	// Channels picks those to send.
	Channels peers.ChannelFilter
	// Stick is nil unless some peers are sent to by a link besides their usual one.
	Stick Stick
}

func (o Options) probeAfter() time.Duration { return cmp.Or(o.ProbeAfter, 24*time.Hour) }

// Due returns a Sending for each peer and channel that has something due, the smallest first.
func Due(ctx context.Context, s *site.Site, o Options) ([]*Sending, error) {
	hasGroups := false
	var standbys standby.Progress
	sendings, err := peers.UpdateAll(ctx, s, func(tx *site.ControlTx, p *peers.State) ([]*Sending, error) {
		if hasGroups = len(tx.Catalog().Groups) > 0; o.Only != "" && !catalog.SameName(o.Only, p.Name) {
			return nil, nil
		}
		if standby.IsReplaced(tx.Catalog()) {
			return nil, nil
		}
		if err := standbys.Update(tx, p); err != nil {
			return nil, err
		}
		return planner{tx: tx, peer: p, options: o, hasStandby: standbys.Any()}.due()
	})
	if err == nil {
		var notices []*Sending
		notices, err = noticesDue(ctx, s, o)
		sendings = append(sendings, notices...)
	}
	if err == nil && hasGroups && !o.Prompt {
		err = startGroups(ctx, s) // This run may be one that applies nothing.
	}
	slices.SortStableFunc(sendings, func(a, b *Sending) int { return cmp.Compare(a.priority, b.priority) })
	return sendings, err
}

func startGroups(ctx context.Context, s *site.Site) error {
	if started, err := site.Get(s, channels.GroupsStarted); err != nil || started {
		return err
	}
	return s.Write(ctx, channels.StartGroups)
}

// A planner decides what is due to one peer. It changes the peer's state, which its caller saves.
type planner struct {
	tx      *site.ControlTx
	peer    *peers.State
	options Options
	// hasStandby is set if this site has one.
	hasStandby bool
}

func (p planner) due() (sendings []*Sending, err error) {
	if recovery.Paused(p.peer) && !p.peer.Main().Diverged {
		return nil, nil
	}
	stage, invited, err := p.peer.JoinStage(p.tx)
	if err != nil {
		return nil, err
	} else if stage == peers.Invited {
		return p.acceptanceDue(invited)
	}
	logged, err := peers.Unconfirmed(p.tx, p.peer.Streams)
	if err != nil {
		return nil, err
	}
	if recovery.SeekingFork(p.peer) {
		clear(logged) // That log is about to be dropped.
	}
	for _, st := range p.peer.Streams {
		if !peers.Picks(p.options.Channels, st.Channel) {
			continue
		}
		if sending, err := p.dueOn(st, logged); err != nil {
			return nil, err
		} else if sending != nil {
			sendings = append(sendings, sending)
		}
	}
	return p.withAcceptance(sendings, invited)
}

// withAcceptance repeats an invited remote's acceptance before a probe. The silence may be that of a consolidated
// site that was restored to before it, and so lacks the key.
func (p planner) withAcceptance(sendings []*Sending, invited *store.Invitation) ([]*Sending, error) {
	probes := len(sendings) > 0 && sendings[0].Channel == catalog.MainChannel && sendings[0].template.Report.Probe
	if !probes || !p.peer.Consolidated || invited == nil || len(invited.Secret) == 0 || p.peer.Main().Probes%2 != 0 {
		return sendings, nil
	}
	// Once another key is agreed, the acceptance would look like that of a second database.
	if exchange, err := p.tx.Store.KeyExchanges.Get(p.peer.Name); err != nil || exchange.Former != nil || exchange.Next != nil {
		return sendings, err
	}
	report := offsets.Report{Resend: -1, Rereceive: -1, Part: offsets.Part{Count: 1}} // It changes no count when it is sent.
	again, err := p.newSending(sendings[0].Peer, catalog.MainChannel, report)
	if err != nil {
		return nil, err
	}
	again.acceptance = invited.Secret
	return append([]*Sending{again}, sendings...), nil
}

// acceptanceDue returns the only message that passes between two sites until an invitation is accepted.
// It is repeated as a probe is, since its loss leaves no gap either.
func (p planner) acceptanceDue(invited *store.Invitation) ([]*Sending, error) {
	if !p.peer.Consolidated || !peers.Picks(p.options.Channels, catalog.MainChannel) {
		return nil, nil
	}
	// To the rules of delivery, it is as if something had been sent and not confirmed.
	main := p.peer.Main()
	unconfirmed := main.State
	unconfirmed.LogSent.Offset++
	_, due := unconfirmed.Due(0, offsets.Policy{Probe: p.options.probeAfter()}, !p.options.Prompt, p.tx.Now())
	main.SilentRuns = unconfirmed.SilentRuns
	given, err := p.given(main, RecipientOf(p.peer.Peer))
	if newStick := given != nil && given.Time.IsZero(); err != nil || !due && !newStick {
		return nil, err
	}
	sending, err := p.newSending(RecipientOf(p.peer.Peer), catalog.MainChannel, offsets.Report{
		Resend: main.ResendCount, Rereceive: main.RereceiveCount, Part: offsets.Part{Count: 1}, Probe: main.SendCount > 0,
	})
	if err != nil {
		return nil, err
	}
	sending.acceptance, sending.given = invited.Secret, given
	return []*Sending{sending}, nil
}

// dueOn returns what is due on one stream, or nil. logged has the last unconfirmed commit of each channel.
func (p planner) dueOn(st *store.StreamState, logged offsets.Vector) (*Sending, error) {
	if err := p.expire(st); err != nil {
		return nil, err
	}
	detour, upTo, err := p.detour(st, p.scheduled(st, logged[st.Channel]))
	if err != nil {
		return nil, err
	}
	s, err := p.sendingIfDue(st, upTo, detour)
	if s == nil {
		return nil, err
	}
	s.upTo, s.channels = s.template.Report.Logged, p.tx.Plan.Arrangement(p.peer.Name).ChannelNames()
	m := &s.template
	m.Report.Logged, m.Others = max(s.upTo, logged[st.Channel]), maps.Clone(logged)
	m.Detour = detour && !p.peer.Consolidated
	if err := recovery.Tell(p.tx, p.peer, st, m); err != nil {
		return nil, err
	}
	delete(m.Others, st.Channel)
	standby.Tell(p.tx.Catalog(), p.peer.Peer, st, m)
	s.upgraded, s.hasStandby = p.peer.Upgraded, p.hasStandby
	if s.lineLimit = peers.LineLimit(st, p.tx.Now()); p.peer.Upgraded {
		m.Extra.Limit = s.lineLimit
	}
	if p.peer.MaxMessage > 0 {
		s.Limit = min(site.MessageLimit(cmp.Or(p.options.Limit, site.MaxMessage)), p.peer.MaxMessage)
	}
	if len(p.peer.Streams) > 1 {
		err = s.setPriority(p.tx.Store)
	}
	return s, err
}

// sendingIfDue returns a sending for the log up to a commit or, failing that, for whatever else the peer is to hear. It may be nil.
func (p planner) sendingIfDue(st *store.StreamState, upTo offsets.Offset, detour bool) (*Sending, error) {
	unheard, err := p.unheardReport(st)
	if err != nil {
		return nil, err
	}
	given, err := p.given(st, p.recipient(st, false, detour))
	if err != nil {
		return nil, err
	}
	policy := offsets.Policy{Probe: p.options.probeAfter(), Mute: peers.Unreachable(p.peer.Peer), Awaits: unheard != nil && !st.Owed}
	if p.peer.KeepDays > 0 {
		policy.Probe = 0
	}
	report, due := st.Due(upTo, policy, !p.options.Prompt, p.tx.Now())
	resume, lastSent, repeat := st.Resume, st.TimeSent, report.Probe
	reminder := false
	if given != nil {
		resume, lastSent, repeat = given.Resume, given.Time, true
		lacks := p.lacksAnswer(st, given, report, unheard)
		due, reminder = due || lacks, !lacks && !st.Owed && !st.Ordered
		if given.Mark.Offset < st.LogSent.Offset {
			report.From, report.To, report.Probe, due = given.Mark, given.Mark, false, true
		}
	}
	if !due && standby.AsksAgain(p.peer, st, p.tx.Now(), policy.Probe) {
		report.Probe = true
	} else if !due {
		if due, report.Probe = p.keepInTouch(st, lastSent); !due {
			return nil, nil
		}
	}
	s, err := p.newSending(p.recipient(st, report.Probe, detour), st.Channel, report)
	if err != nil {
		return nil, err
	}
	s.after, s.resume, s.given, s.Reminder = report.From, resume, given, reminder && report.Probe
	s.peerStored = message.DecodeStored(st.PeerStored)
	if s.request, err = p.requestOn(st, report, given != nil); err != nil {
		return nil, err
	}
	// A report that is on its way is not repeated with each change.
	if !repeat && !st.Owed && st.TimeSent.After(st.TimeReceived) {
		unheard = nil
	}
	if given != nil && unheard != nil {
		given.Edition = string(unheard.Edition)
	}
	if s.addition, err = p.additionTo(st, unheard, report.Probe); err != nil {
		return nil, err
	}
	return s, nil
}

func (p planner) newSending(to Recipient, channel string, report offsets.Report) (*Sending, error) {
	key, err := peers.Key(p.tx, to.Name)
	if err != nil {
		return nil, err
	}
	return &Sending{
		Peer: to, Channel: channel, Limit: site.MessageLimit(p.options.Limit), site: p.tx.Site(), file: p.tx.File(), key: *key, stick: p.options.Stick,
		template: message.Message{Sender: p.tx.Catalog().Site, Recipient: to.Name, Channel: channel, Report: report, Upgraded: true},
	}, nil
}

// expire lets go of the log that a ONE WAY remote was sent long enough ago to have it resent.
func (p planner) expire(st *store.StreamState) error {
	if !peers.Silent(p.peer.Peer) {
		return nil
	}
	old, err := p.tx.Store.Log.CommitBefore(st.Stream, st.LogSent.Offset, p.tx.Now().AddDate(0, 0, -p.peer.KeepDays))
	if old.Offset > st.Pruned.Offset {
		st.Pruned = old
	}
	return err
}
