package setup

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/inbox"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/outbox"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/replay"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A remote that is made anew in its own database may have changes that never arrived, and rows that have since been deleted above.
// The two look alike in its tables, but not in its log. So its unsettled changes are sent again under their names, by which
// the consolidated site knows those that it has. If that site has lost nothing, its rows stand for all the rest.

// prepareFormer has the remote that is in a database, if any is, log what it has captured.
// It then delivers that to s, unless s is nil: there it is judged by what the remote had seen.
func prepareFormer(ctx context.Context, s *site.Site, remote, database string, o site.Options) error {
	if engines.MissingFile(database) {
		return nil
	}
	former, err := site.Open(database, o)
	if err != nil {
		return nil // It is no site, or else the same error is met when it is made one.
	}
	defer former.Close()
	c, err := site.Get(former, func(tx *site.ControlTx) (*catalog.Catalog, error) { return tx.Catalog(), nil })
	if err != nil || c.Site != remote {
		return err
	}
	if err := schema.NewWriterDespiteObstacles(ctx, former).CatchUp(); errors.Is(err, engine.ErrBusy) || ctx.Err() != nil {
		return err
	} else if err != nil || s == nil || c.Parent() == nil || peers.Unreachable(c.Parent()) {
		return nil // Extraction is the remedy for a site that cannot go on. Its rows are compared instead.
	}
	return deliver(ctx, former, s, c.Parent().Name)
}

// deliver hands a remote's unconfirmed log to its consolidated site, and has that apply it. The remote notes nothing of it.
func deliver(ctx context.Context, remote, s *site.Site, parent string) error {
	err := peers.Update(ctx, remote, parent, func(tx *site.ControlTx, p *peers.State) error { return outbox.Resend(tx, p, outbox.Resending{}) })
	if err != nil {
		return err
	}
	sendings, err := outbox.Due(ctx, remote, outbox.Options{Only: parent, Prompt: true})
	for _, sending := range sendings {
		for more := true; more && err == nil; {
			var m *outbox.Message
			if m, err = sending.Next(sending.Limit); m == nil {
				break
			}
			var verdicts []error
			verdicts, err = inbox.Receive(ctx, s, [][]byte{m.Data})
			more = err == nil && verdicts[0] == nil
		}
	}
	if err != nil {
		return err
	}
	if _, err = replay.Apply(ctx, s, replay.Options{Prompt: true}); errors.As(err, new(*site.StoppedError)) {
		return nil
	}
	return err
}

// forgetFormer forgets a remote's former database, after noting what this site knew of it.
func (e *enrollment) forgetFormer(tx *site.Tx) (err error) {
	peer := tx.Catalog().Peer(e.remote)
	if e.former = nil; peer == nil || !peer.Extracted {
		return tx.Store.Forget(e.remote)
	}
	p, err := peers.Load(tx.ControlTx, peer)
	if err != nil {
		return err
	}
	if e.former, err = describeFormer(tx.ControlTx, p); err != nil {
		return err
	}
	return recovery.Replace(tx, p, e.resends)
}

// describeFormer returns nil unless this site has been in step with a remote.
func describeFormer(tx *site.ControlTx, p *peers.State) (*invitation.Former, error) {
	joining, _, err := p.JoinStage(tx)
	if err != nil || joining == peers.Invited || p.Main().Diverged || recovery.InProgress(p) || recovery.Paused(p) {
		return nil, err
	}
	f := &invitation.Former{Epoch: recovery.Epoch(p), Received: map[string]offsets.Mark{}, Sent: offsets.Vector{}}
	for _, st := range p.Streams {
		// A crash may have kept this site from noting what it had sent.
		last, err := tx.Store.Log.CommitUpTo(st.Stream, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		f.Received[st.Channel], f.Sent[st.Channel] = st.LogReceived, max(st.LogSent.Offset, last.Offset)
	}
	f.Proofs, err = proofsOf(tx, p.Name)
	return f, err
}

// proofsOf returns a proof of each key that this site may share with a peer. There are several while a new one is agreed.
func proofsOf(tx *site.ControlTx, peer string) (proofs [][]byte, err error) {
	key, err := tx.Store.PeerKeys.Get(peer)
	if err != nil {
		return nil, err
	}
	exchange, err := tx.Store.KeyExchanges.Get(peer)
	for _, key := range []*message.Key{key, exchange.Former, exchange.Next} {
		if key != nil {
			proofs = append(proofs, key.Sign("former")[:8])
		}
	}
	return proofs, err
}

// lastRemoved returns a time since which this site has deleted no row. Only the top of a tree records that.
func lastRemoved(tx *site.ControlTx) (int64, error) {
	if tx.Catalog().Parent() != nil {
		return math.MaxInt64, nil
	}
	return tx.Store.Notes.LastRemoved()
}

// knowsAll reports whether the consolidated site has all that the remote has heard from it.
func knowsAll(tx *site.ControlTx, p *peers.State, known *invitation.Former) (bool, error) {
	if known == nil || known.Epoch < recovery.Epoch(p) {
		return false, nil
	}
	if p.Any(func(st *store.StreamState) bool {
		return st.LogReceived.Offset > known.Sent[st.Channel] || st.ConfirmSent.Offset > known.Received[st.Channel].Offset
	}) {
		return false, nil
	}
	proofs, err := proofsOf(tx, p.Name)
	return slices.ContainsFunc(proofs, func(proof []byte) bool {
		return slices.ContainsFunc(known.Proofs, func(other []byte) bool { return bytes.Equal(proof, other) })
	}), err
}

// inStep reports whether the remote, in its turn, has logged all that a consolidated site which knows all has had from it.
func inStep(tx *site.ControlTx, p *peers.State, known *invitation.Former) (bool, error) {
	if known.Epoch != recovery.Epoch(p) || p.Main().Diverged || recovery.InProgress(p) {
		return false, nil
	}
	for _, st := range p.Streams {
		received := known.Received[st.Channel]
		entry, err := tx.Store.Log.Holding(st.Stream, received.Offset)
		if logged := received == st.ConfirmSent || entry.Mark.Tag == received.Tag; err != nil || !logged {
			return false, err
		}
	}
	return true, nil
}

// readFormer returns the unsettled changes of the remote that tx is on, and how it stands with its consolidated site.
// They are not in step if some of its writes could not be logged. removed is that site's [lastRemoved].
func readFormer(tx *site.Tx, known *invitation.Former, removed int64) (former apply.Former, err error) {
	if err := tx.LoadCatalog(); err != nil {
		return former, err
	}
	defer func() { tx.Plan = nil }() // The database is about to be made another site.
	former.Unsent = apply.NewUnsent(tx.Store)
	parent := tx.Catalog().Parent()
	if stamp, err := tx.Store.Catalogs.Stamp(); err != nil || stamp.Outdated || parent == nil || peers.Unreachable(parent) {
		return former, err
	}
	p, err := peers.Load(tx.ControlTx, parent)
	if err != nil {
		return former, err
	}
	remembered, err := knowsAll(tx.ControlTx, p, known)
	if remembered && err == nil {
		former.InStep, err = inStep(tx.ControlTx, p, known)
	}
	for i := 0; err == nil && i < len(p.Streams); i++ {
		// A database that was restored has used its names twice.
		st := p.Streams[i]
		own, after := p.Origin(tx.Catalog().Site, st.Channel), max(st.Settlement.Settled, st.Pruned.Offset)
		if p.Main().Restored {
			own = 0
		}
		err = former.Unsent.AddLogged(tx.NewSession(nil), st.Stream, after, own)
	}
	if err != nil {
		return former, err
	}
	waiting, err := tx.DB.Capture().Waiting()
	if former.InStep = former.InStep && waiting == 0; !former.InStep {
		// Each channel may lack what was logged after the last that it has brought.
		unheard := p.Any(func(st *store.StreamState) bool { return removed > st.CommitTime })
		former.OutOfStep = &store.OutOfStep{Forgotten: !remembered && !p.Main().Restored, Removed: unheard}
		for _, v := range tx.Plan.Share(parent.Name).Views() {
			former.OutOfStep.Tables = append(former.OutOfStep.Tables, v.Table.Name)
		}
	}
	return former, err
}

// rejoin has a remote take up an invitation of its own consolidated site, with which it is in step. It keeps its tables and its
// own remotes. The first load then replaces its rows, and each table is asked for once more, which removes those that are gone.
func rejoin(tx *site.Tx, offer *invitation.Invitation, unsent *apply.Unsent, link string) (*catalog.Catalog, error) {
	if err := tx.LoadCatalog(); err != nil {
		return nil, err
	}
	next := tx.Catalog().Clone()
	parent := next.Parent()
	parent.Address, parent.Terms, next.Address, next.LinkType = offer.Consolidated.Address, offer.Terms, offer.Remote.Address, offer.Terms.LinkName
	if link != "" {
		next.Link = link
	}
	if err := tx.Store.Forget(parent.Name); err != nil {
		return nil, err
	}
	if err := schema.Revise(tx, schema.Revision{Next: next}); err != nil {
		return nil, err
	}
	if err := accept(tx, parent, offer); err != nil {
		return nil, err
	}
	// The load goes by main, and the other channels start as those do that are added to a live site.
	p, err := peers.Load(tx.ControlTx, parent)
	if err != nil {
		return nil, err
	}
	for _, st := range p.Streams[1:] {
		st.State = offsets.State{}
	}
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return nil, err
	}
	if err := recovery.Rejoined(tx, p); err != nil {
		return nil, err
	}
	if err := tx.InSession(parent.Name, unsent.Send); err != nil {
		return nil, err
	}
	var tables []change.TableID
	for _, t := range next.Tables {
		tables = append(tables, t.ID)
	}
	return next, schema.AskForTables(tx, tables)
}
