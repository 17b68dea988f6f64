package inbox

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// Messages that come after a gap are kept up to these limits, for each peer and channel.
// Those beyond are dropped, and come again with the resend that the gap asks for.
const (
	maxEarlyMessages = 10_000
	maxEarlyBytes    = 1 << 30
)

// A writer stores authentic messages, and takes note of what they confirm and ask for. It lasts for one transaction.
type writer struct {
	tx    *site.ControlTx
	peers map[string]*peers.State
	// early measures what is stored after a gap, for the streams that have met one.
	early map[store.Stream]*earlyMessages
	// continued has the streams that messages have continued since Stored was last advanced, and where the first of those starts.
	continued map[*store.StreamState]offsets.Offset
	// releases holds what peers have newly said of their programs.
	releases map[string]catalog.Release
}

type earlyMessages struct {
	count, bytes int64
	// reported is set once a person has been told that there are too many.
	reported bool
}

func (w *writer) add(m *message.Message) (err error) {
	tx, p := w.tx, w.peers[m.Sender]
	if p == nil {
		if p, err = peers.Load(tx, tx.Catalog().Peer(m.Sender)); err != nil {
			return err
		}
		w.peers[m.Sender] = p
	}
	w.noteRelease(p, m)
	note := noteReport
	if p.Consolidated {
		note = noteHeard
	}
	// What a stray copy says of itself, in an earlier epoch, is not about the peer.
	if m.Epoch >= recovery.Epoch(p) {
		if err := note(tx, p, m.Extra); err != nil {
			return err
		}
	}
	var resends int64
	if st := p.Stream(m.Channel); st != nil {
		resends = st.ResendCount
	}
	st, wanted, err := recovery.Hear(tx, p, m)
	if st == nil {
		return err
	}
	if m.Report.Probe {
		if err := tx.Store.Sticks.AnswerAgain(st.Stream); err != nil {
			return err
		}
	}
	noteOtherChannels(p, st, m)
	standby.Hear(p, st, m)
	if st.ResendCount > resends {
		noteRequest(tx, p, st, m.Extra)
	}
	if !slices.ContainsFunc(message.DecodeStored(st.PeerStored), func(s message.Span) bool { return s.To.Offset > st.ConfirmSent.Offset }) {
		st.PeerStored = ""
	}
	if int64(len(m.Payload)) > st.CutSize/2 { // The link may have encoded it.
		st.CutSize = 0
	}
	if !wanted {
		return nil
	}
	return w.store(st, m)
}

// noteRequest takes in what comes with a new request to send again.
func noteRequest(tx *site.ControlTx, p *peers.State, st *store.StreamState, extra message.Extra) {
	peers.LimitLine(st, extra.Limit, tx.Now())
	what := "all"
	if st.PeerStored = extra.Stored; extra.Stored != "" {
		what = "what it lacks"
	}
	tx.Logger.InfoAt(st.Stream, st.LogSent.Offset,
		"%s is missing a message, so %s after offset %d is sent again.", st.Stream, what, st.LogSent.Offset)
	if st.ConfirmSent.Offset < st.Pruned.Offset {
		st.Cause = fmt.Sprintf("it lacks changes after offset %d, which ONE WAY KEEP has let go", st.ConfirmSent.Offset)
		st.Remedy = peers.SendShare(p.Peer)
	}
}

// noteOtherChannels records what a message on one stream says of the peer's other channels.
func noteOtherChannels(p *peers.State, st *store.StreamState, m *message.Message) {
	// On a one-way link a channel is also left out once its changes have expired.
	if continues := m.Report.From == st.LogReceived; continues && !st.Diverged && p.KeepDays == 0 {
		for _, other := range p.Streams {
			if other != st {
				other.ForgetLost(m.Others[other.Channel], m.Report.To.Offset)
			}
		}
	}
	for channel, logged := range m.Others {
		if !st.Diverged && (p.Consolidated || p.Stream(channel) != nil) {
			other := p.Open(channel)
			other.PeerLogged = max(other.PeerLogged, logged)
		}
	}
	if m.Detour && p.Consolidated && st != p.Main() {
		st.MovedAt = max(st.MovedAt, m.Others[catalog.MainChannel])
	}
}

func (w *writer) store(st *store.StreamState, m *message.Message) error {
	if room, err := w.hasRoom(st, m); !room {
		return err
	}
	st.Inward.Messages++
	if r := m.Report; r.From.Offset <= st.Received() {
		if start, known := w.continued[st]; !known || r.From.Offset < start {
			w.continued[st] = r.From.Offset
		}
		if r.Part.Count == 1 && r.To.Offset > st.Received() {
			st.Stored, st.StoredTime = r.To.Offset, m.TimeLogged
		}
	}
	return w.tx.Store.Inbox.Add(m, w.tx.Now())
}

// advance moves Stored on. No whole range continued it before, so those that start before the new messages need not be read again.
func (w *writer) advance(st *store.StreamState) error {
	start, continued := w.continued[st]
	if !continued {
		return nil
	}
	delete(w.continued, st)
	return peers.AdvanceStored(w.tx, st, start)
}

// hasRoom reports whether a message continues what is here, or may wait behind the gap before it.
func (w *writer) hasRoom(st *store.StreamState, m *message.Message) (_ bool, err error) {
	if m.Report.From.Offset > st.Received() {
		err = w.advance(st)
	}
	if err != nil || m.Report.From.Offset <= st.Received() {
		return err == nil, err
	}
	early := w.early[st.Stream]
	if early == nil {
		early = new(earlyMessages)
		if early.count, early.bytes, err = w.tx.Store.Inbox.Early(st.Stream, st.Received()); err != nil {
			return false, err
		}
		w.early[st.Stream] = early
	}
	if early.count++; early.count <= maxEarlyMessages && early.bytes < maxEarlyBytes {
		early.bytes += int64(len(m.Payload))
		return true, nil
	}
	if !early.reported {
		early.reported = true
		w.tx.Logger.InfoAt(st.Stream, st.Received(),
			"Too much from %s waits behind a missing message, so the rest is dropped, and will be sent again.", st.Stream)
	}
	return false, nil
}

func (w *writer) close() error {
	for st := range w.continued {
		if err := w.advance(st); err != nil {
			return err
		}
	}
	if err := w.saveReleases(); err != nil {
		return err
	}
	heard := slices.Collect(maps.Values(w.peers))
	proved := slices.ContainsFunc(heard, recovery.Proved)
	if err := peers.Save(w.tx, heard...); err != nil || !proved {
		return err
	}
	return recovery.NoteProof(w.tx)
}
