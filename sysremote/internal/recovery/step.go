package recovery

import (
	"encoding/json"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// A stepKind names a step that one site logs for the other.
type stepKind string

// The steps that move the state machine on. The first release knows these too.
const (
	// stepRestart ends what the restored site sends again.
	stepRestart stepKind = "restart"
	// A remote's rows, and then its unsettled work, come between stepOffer and stepOffered.
	stepOffer   stepKind = "offer"
	stepOffered stepKind = "offered"
	// stepResume, from the consolidated site, has the remote apply its changes again.
	stepResume stepKind = "resume"
)

// The steps that only bring facts. They go to a site that has shown in this recovery that it reads them.
const (
	// stepLeft has rows that have left the remote's share.
	stepLeft stepKind = "left"
	// stepScope limits the sweeps that follow.
	stepScope stepKind = "scope"
	// stepKnown tells a restored middle site what the site above has of its lost log, and stepBlock what that has added.
	stepKnown stepKind = "known"
	stepBlock stepKind = "block"
	// stepRejoined comes from a replaced database that has taken up the new invitation.
	stepRejoined stepKind = "rejoined"
	// stepSalts has those of the sender's captured writes.
	stepSalts stepKind = "salts"
	// stepAsking says that the sender asks all its peers whether it was restored, and stepOver that it has recovered with all.
	stepAsking stepKind = "asking"
	stepOver   stepKind = "over"
)

var events = map[stepKind]restore.Kind{
	stepRestart: restore.GotRestart, stepOffer: restore.GotOffer, stepOffered: restore.GotOffered, stepResume: restore.GotResume,
	stepOver: restore.GotOver,
}

// An instruction is the content of a step.
type instruction struct {
	Kind stepKind `json:"step"`
	// Epoch is the one that the step belongs to. The first release leaves it out.
	Epoch int64 `json:"epoch,omitempty"`
	// Summary has the sums of the restored site's tables. Relays says that it has other peers too, or was a standby.
	Summary map[change.TableID]summary.Sums `json:"summary,omitempty"`
	Relays  bool                            `json:"relays,omitempty"`
	// Uploads lists the tables that are UPLOAD ONLY for the remote.
	Uploads []change.TableID `json:"uploads,omitempty"`
	// Scope holds the ranges that differ.
	Scope summary.Scope `json:"scope,omitempty"`
	// More says that the rows which differ are yet to come.
	More bool `json:"more,omitempty"`
	// Partial says in a restart or a resume that the sender is recovering with others too. Elsewhere it is that of [restore.State].
	Partial bool `json:"partial,omitempty"`
	// Salts has those of each capture, by its tag.
	Salts map[offsets.Tag][]byte `json:"salts,omitempty"`

	// Tables outline the remote's share, if it was redefined after the backup.
	Tables []outline `json:"tables,omitempty"`
	// Wary and AsOf are those of [store.Recovery], and Had and Position have that of each channel.
	Wary     bool             `json:"wary,omitempty"`
	AsOf     int64            `json:"as_of,omitempty"`
	Had      map[string]int64 `json:"had,omitempty"`
	Position offsets.Vector   `json:"position,omitempty"`
	// Origins says which changes the sender has had from the restored site. A site of the first release leaves it out.
	// In a resume, it says which the recipient has by now.
	Origins store.OriginsByChannel `json:"origins,omitzero"`

	// Table and Left are hashes of keys, eight bytes each.
	Table change.TableID `json:"table,omitempty"`
	Left  []byte         `json:"left,omitempty"`

	// After and Own are as After and Origins in [store.RecoveryNotes]. Block is one of the log, with its Channel and its Place.
	After   offsets.Vector           `json:"after,omitempty"`
	Own     map[string]change.Origin `json:"own,omitempty"`
	Channel string                   `json:"channel,omitempty"`
	Place   offsets.Offset           `json:"place,omitempty"`
	Block   []byte                   `json:"block,omitempty"`
}

func readInstruction(blob string) (in instruction, err error) {
	if json.Unmarshal([]byte(blob), &in) != nil {
		return in, message.ErrDamaged
	}
	for _, sums := range in.Summary {
		if !sums.Valid() {
			return in, message.ErrDamaged
		}
	}
	for _, list := range in.Salts {
		if !store.SaltList(list).Valid() {
			return in, message.ErrDamaged
		}
	}
	for _, ranges := range in.Scope {
		if !ranges.Valid() {
			return in, message.ErrDamaged
		}
	}
	return in, nil
}

// send puts something of a step on every stream, so that the peer takes up the new epoch on each.
func (a actor) send(in instruction) error {
	if in.Epoch = Epoch(a.peer); in.Kind == stepRestart || in.Kind == stepResume {
		in.Partial = a.tx.Catalog().Restored && a.relays() && a.peer.Upgraded && a.peer.KeepDays == 0
		a.peer.Main().Recovery.ToldPartial = in.Partial
	}
	blob, err := json.Marshal(in)
	if err != nil {
		return err
	}
	var channels []string
	for _, st := range a.peer.Streams {
		channels = append(channels, st.Channel)
	}
	return peers.Instruct(a.tx, a.peer.Name, change.Recover, blob, channels...)
}

// HandleStep carries out a peer's Recover instruction.
func HandleStep(tx *site.Tx, p *peers.State, from backlog.Instruction) error {
	in, err := readInstruction(from.Blob)
	if err != nil || in.Epoch != 0 && in.Epoch != Epoch(p) {
		return err
	}
	a, stage := actor{tx: tx, peer: p, got: in, seen: from.Seen}, stateOf(p).Stage
	if in.Kind == stepOver {
		if err := noteAsked(tx, p, 0); err != nil {
			return err
		}
	}
	if kind, moves := events[in.Kind]; moves {
		return a.handle(restore.Event{Kind: kind, More: in.More, Partial: in.Partial})
	}
	switch {
	case in.Kind == stepAsking:
		return noteAsked(tx, p, p.Main().LogReceived.Offset)
	case in.Kind == stepLeft && !p.Consolidated && stage == restore.Restarted:
		return a.takeLeft()
	case in.Kind == stepSalts && InProgress(p):
		return a.takeSalts()
	case in.Kind == stepRejoined && !p.Consolidated:
		return dropKept(tx, p.Name)
	case in.Kind == stepScope && p.Consolidated && InProgress(p):
		return tx.Store.Recoveries.Edit(p.Name, func(notes *store.RecoveryNotes) { notes.Scope = in.Scope })
	case in.Kind == stepKnown && p.Consolidated && stage == restore.Restarted:
		return a.takeKnown()
	case in.Kind == stepBlock && p.Consolidated && stage == restore.Restarted:
		entry := store.Entry{Mark: offsets.Mark{Offset: in.Place}}
		return tx.Store.Log.Append(in.Channel, []string{store.Former}, entry, in.Block)
	}
	return nil
}

// Brief tells a session what it needs to know of a recovery with the peer whose changes it applies.
func Brief(s *apply.Session, p *peers.State) error {
	if s.Recovery = p.Main().Recovery; !InProgress(p) {
		return nil
	}
	notes, err := s.Store.Recoveries.Get(p.Name)
	if s.Exact = notes.Exact; err != nil || !p.Consolidated {
		return err
	}
	former, err := s.Store.Recoveries.Get(store.Former)
	s.Scope, s.Restoring = notes.Scope, s.Recovery.Stage == restore.Restarted && former.Channels != nil
	return err
}
