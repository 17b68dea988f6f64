package recovery

import (
	"encoding/json"
	"math"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Two kinds of site have part of a lost log before any remote has sent its rows: a standby that takes over, and a restored
// middle site, which gets rows from above. Both keep the facts under [store.Former]: how far those rows have the lost log,
// which changes they hold by that way, and the changes that were made to them besides, which a remote with more of it may lack.

// dropLog drops what was logged for a restored remote. One with remotes of its own is first told what this site has.
func (a actor) dropLog() (err error) {
	tx, p := a.tx, a.peer
	known := instruction{Kind: stepKnown, Position: offsets.Vector{}, After: offsets.Vector{}, Own: map[string]change.Origin{}}
	if known.Partial, err = isPartial(tx, p, a.before); err != nil {
		return err
	}
	for _, st := range p.Streams {
		known.Position[st.Channel], known.Own[st.Channel] = positionOf(st, a.seen[st.Channel]), st.Recovery.Origin
		known.After[st.Channel] = max(st.Settlement.Settled, a.seen[st.Channel])
		repeated, err := countRepeated(tx, st)
		if err != nil {
			return err
		}
		st.Recovery.Skip, st.Settlement = repeated, store.Settlement{}
	}
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	end, err := tx.Store.Log.End()
	if err == nil && a.got.Relays {
		err = a.sendKnown(known, end.Offset)
	}
	for i := 0; err == nil && i < len(p.Streams); i++ {
		err = tx.Store.Log.Dequeue(p.Streams[i].Stream, end.Offset)
	}
	return err
}

// sendKnown logs that step, and the blocks of the log up to its end. They need no barrier, as the definition follows them.
func (a actor) sendKnown(known instruction, end offsets.Offset) (err error) {
	tx, p := a.tx, a.peer
	if known.Origins, err = tx.Store.Origins.All(p.Name); err != nil {
		return err
	}
	return tx.Log(p.Name, func(log *route.LogWriter) error {
		send := func(in instruction) error {
			blob, err := json.Marshal(in)
			if err != nil {
				return err
			}
			return log.AddInstruction(catalog.MainChannel, change.Recover, blob)
		}
		err := send(known)
		for i := 0; err == nil && i < len(p.Streams); i++ {
			st := p.Streams[i]
			err = tx.Store.Log.Queue(st.Stream, known.After[st.Channel], func(e store.Entry) (bool, error) {
				block, err := tx.Store.Log.Block(e)
				if err != nil || e.Mark.Offset > end {
					return false, err
				}
				whole, err := tx.Plan.ExpandBlock(block, e.Mark.Tag)
				if err != nil {
					return false, err
				}
				return true, send(instruction{Kind: stepBlock, Channel: st.Channel, Place: e.Mark.Offset, Block: whole})
			})
		}
		return err
	})
}

func (a actor) takeKnown() error {
	if err := a.tx.Store.Forget(store.Former); err != nil {
		return err
	}
	known := a.got
	former := store.RecoveryNotes{Known: known.Position, After: known.After, Origins: known.Own, Partial: known.Partial}
	return noteFormer(a.tx, a.peer.Name, former, known.Origins)
}

func noteFormer(tx *site.Tx, parent string, former store.RecoveryNotes, origins store.OriginsByChannel) error {
	former.Channels = map[change.TableID]string{}
	for _, v := range tx.Plan.Share(parent).Views() {
		former.Channels[v.Table.ID] = tx.Plan.Arrangement(parent).ChannelOf(v.Table.ID)
	}
	if err := tx.Store.Recoveries.Edit(store.Former, func(notes *store.RecoveryNotes) { *notes = former }); err != nil {
		return err
	}
	if err := tx.Store.RecoveredOrigins.AddAll(store.Former, origins); err != nil {
		return err
	}
	if err := notePartial(tx, parent, former.Partial); err != nil {
		return err
	}
	return passLostLog(tx, former.Known)
}

// TakeOver records what a standby has of its consolidated site's log, before it forgets that site and takes its place.
func TakeOver(tx *site.Tx, parent *peers.State) error {
	former := store.RecoveryNotes{Known: offsets.Vector{}, After: offsets.Vector{}, Origins: map[string]change.Origin{}}
	former.Partial = stateOf(parent).Partial
	for _, st := range parent.Streams {
		former.Known[st.Channel], former.After[st.Channel] = max(st.LogReceived.Offset, st.Settlement.At), st.Settlement.Settled
		if InProgress(parent) {
			// It had yet to be sent the rows of that site, and has those of the one before.
			former.Known[st.Channel] = max(st.Recovery.Reached, st.Recovery.Position)
		}
		former.Origins[st.Channel] = parent.Origin(tx.Catalog().Site, st.Channel)
	}
	origins, err := tx.Store.Origins.All(parent.Name)
	if err != nil {
		return err
	}
	if err := tx.Store.Forget(store.Former); err != nil {
		return err
	}
	if err := tx.Store.Log.CopyQueue(parent.Name, store.Former); err != nil {
		return err
	}
	if err := tx.Store.Values.CopyBases(parent.Name, store.Former); err != nil {
		return err
	}
	return noteFormer(tx, parent.Name, former, origins)
}

// Resume has a standby that has taken over begin with one of its remotes, whose streams are new.
func Resume(tx *site.Tx, p *peers.State) error {
	if err := Prepare(tx.ControlTx); err != nil {
		return err
	}
	// The term serves as the epoch, so that a later promotion has a later one whatever the clocks say.
	return actor{tx: tx, peer: p}.handle(restore.Event{Kind: restore.Promoted, Now: tx.Catalog().Succession.Term})
}

// passLostLog moves the end of the log past places in the one that was lost, so that a later place is always a later time.
func passLostLog(tx *site.Tx, places offsets.Vector) error {
	end, err := tx.Store.Log.End()
	if err != nil {
		return err
	}
	for _, place := range places {
		end.Offset = max(end.Offset, min(place, math.MaxInt64/2))
	}
	return tx.Store.Log.SetEnd(end)
}
