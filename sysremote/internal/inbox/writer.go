package inbox

import (
	"fmt"
	"maps"
	"slices"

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
	// written lists the streams for which something was stored.
	written []*store.StreamState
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
		peers.LimitLine(st, m.Extra.Limit, tx.Now())
		tx.Logger.InfoAt(st.Stream, st.LogSent.Offset,
			"%s is missing a message, so all after offset %d is sent again.", st.Stream, st.LogSent.Offset)
		if st.ConfirmSent.Offset < st.Pruned.Offset {
			st.Cause = fmt.Sprintf("it lacks changes after offset %d, which ONE WAY KEEP has let go", st.ConfirmSent.Offset)
			st.Remedy = peers.SendShare(p.Peer)
		}
	}
	if int64(len(m.Payload)) > st.CutSize/2 { // The link may have encoded it.
		st.CutSize = 0
	}
	if !wanted {
		return nil
	}
	return w.store(st, m)
}

// noteOtherChannels records what a message on one stream says of the peer's other channels.
func noteOtherChannels(p *peers.State, st *store.StreamState, m *message.Message) {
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
	if st.Inward.Messages++; !slices.Contains(w.written, st) {
		w.written = append(w.written, st)
	}
	if r := m.Report; r.Part.Count == 1 && r.From.Offset <= st.Received() && r.To.Offset > st.Received() {
		st.Stored, st.StoredTime = r.To.Offset, m.TimeLogged
	}
	return w.tx.Store.Inbox.Add(m, w.tx.Now())
}

// hasRoom reports whether a message continues what is here, or may wait behind the gap before it.
func (w *writer) hasRoom(st *store.StreamState, m *message.Message) (_ bool, err error) {
	if m.Report.From.Offset > st.Received() {
		err = peers.AdvanceStored(w.tx, st)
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
	for _, st := range w.written {
		if err := peers.AdvanceStored(w.tx, st); err != nil {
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
