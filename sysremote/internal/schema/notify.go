package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A notifier logs, for each remote, the difference between what it was last sent and its share now.
type notifier struct {
	tx       *site.Tx
	builder  *definition.Builder
	revision Revision
	columns  *newColumns
	// sweeps are logged last, for all remotes together.
	sweeps map[string][]route.Sweep
}

func notifyRemotes(tx *site.Tx, r Revision, columns *newColumns) error {
	return notifySome(tx, r, columns, catalog.Remotes(tx.Catalog()))
}

func notifySome(tx *site.Tx, r Revision, columns *newColumns, remotes []*catalog.Peer) error {
	n := &notifier{tx: tx, builder: definition.NewBuilder(tx.ControlTx), revision: r, columns: columns, sweeps: map[string][]route.Sweep{}}
	for _, remote := range remotes {
		if err := n.notify(remote); err != nil {
			return err
		}
	}
	if len(n.sweeps) == 0 {
		return nil
	}
	return tx.Log("", func(log *route.LogWriter) error { return route.NewGroupWriter(log).Synchronize(n.sweeps) })
}

func (n *notifier) notify(remote *catalog.Peer) error {
	tx, builder := n.tx, n.builder
	def, err := builder.Build(remote)
	if err != nil {
		return err
	}
	now, err := builder.Digests(remote, def)
	if err != nil {
		return err
	}
	before, err := tx.Store.Definitions.Sent(remote.Name)
	if err != nil {
		return err
	} else if before == nil {
		return tx.Store.Definitions.SetSent(remote.Name, now) // It is being extracted or invited, which gives it all this.
	}
	if now.Briefing = before.Briefing; before.Definition != now.Definition {
		def.Local, def.Initial = n.revision.Local, n.columns.initialValues(remote.Name)
		if err := n.logDefinition(remote, def, before, now); err != nil {
			return err
		}
	}
	if err := n.resendStale(remote.Name, before, now); err != nil {
		return err
	}
	if reflect.DeepEqual(before, now) {
		return nil
	}
	return tx.Store.Definitions.SetSent(remote.Name, now)
}

// resendStale has the tables sent whole of which a remote may have other rows than it should.
func (n *notifier) resendStale(remote string, before, now *store.SentDefinition) error {
	r, widened := n.revision, n.columns.byRemote[remote]
	var stale []change.TableID
	var sweeps []route.Sweep
	uploads := false
	for _, id := range slices.Sorted(maps.Keys(now.Tables)) {
		was, is := before.Tables[id], now.Tables[id]
		restarted := slices.ContainsFunc(was.Stopped, func(part string) bool { return !slices.Contains(is.Stopped, part) })
		keepsRows := r.keepsRows(was.Share, is.Share) || widened[id] != nil
		if keepsRows && was.Layers == is.Layers && !restarted && !slices.Contains(r.Restate[remote], id) {
			continue
		}
		delete(widened, id)
		stale, sweeps = append(stale, id), append(sweeps, route.Sweep{Table: id, Flags: sweepFlags(before, id)})
		uploads = uploads || was.UploadOnly != is.UploadOnly
	}
	if uploads {
		return n.tx.Log(remote, func(log *route.LogWriter) error { return logWholeTables(n.tx, log, remote, stale, before, now) })
	} else if len(sweeps) > 0 {
		n.sweeps[remote] = sweeps
	}
	return nil
}

func sweepFlags(before *store.SentDefinition, id change.TableID) change.Flags {
	if was, had := before.Tables[id]; !had || was.Target {
		return change.Adopting
	}
	return 0
}

func logWholeTables(tx *site.Tx, log *route.LogWriter, remote string, tables []change.TableID, before, now *store.SentDefinition) error {
	var wereUploadOnly []change.TableID
	for _, id := range tables {
		was, had := before.Tables[id]
		sweep := log.ToOrigin().Synchronize
		if had && !was.UploadOnly && now.Tables[id].UploadOnly {
			sweep = log.ToOrigin().Empty
		} else if was.UploadOnly && !now.Tables[id].UploadOnly {
			wereUploadOnly = append(wereUploadOnly, id)
		}
		if err := sweep(id, sweepFlags(before, id)); err != nil {
			return err
		}
	}
	return apply.EndUploadOnly(tx.NewSession(log), remote, wereUploadOnly)
}

// logDefinition logs a definition, after emptying the tables that it no longer has. It waits
// for the channels that it changes, and all channels wait for it.
func (n *notifier) logDefinition(remote *catalog.Peer, def *definition.Definition, before, now *store.SentDefinition) (err error) {
	tx, builder := n.tx, n.builder
	if err := builder.AddSequences(def); err != nil {
		return err
	}
	shareChanged := func(t *catalog.Table) bool { return before.Tables[t.ID].Share != now.Tables[t.ID].Share }
	if err := builder.AddValueKinds(def, shareChanged); err != nil {
		return err
	}
	var emptied []change.TableID
	for _, id := range slices.Sorted(maps.Keys(before.Tables)) {
		if _, stays := now.Tables[id]; stays || before.Tables[id].Target {
			continue
		}
		if t := tx.Plan.Describe(id); t == nil || t.Unfit == catalog.Gone {
			def.Dropped = append(def.Dropped, id)
		} else {
			emptied = append(emptied, id)
		}
	}
	def.Triggers = new(append([]catalog.Trigger{}, remote.Triggers...))
	// A remote whose first load was lost with a former top takes this for its first definition.
	def.Spelling, def.Amounts = builder.SpellingFor(remote)
	if now.Briefing, err = builder.AddBriefing(def, remote); err != nil {
		return err
	}
	encoded, err := json.Marshal(def)
	if err != nil {
		return err
	}
	var defined offsets.Offset
	changed := changedChannels(before, now)
	err = peers.WithBarrier(tx, remote.Name, func(b *peers.Barrier) error {
		if err := b.WaitForChannels(catalog.MainChannel, changed); err != nil {
			return err
		}
		if err := logWholeTables(tx, b.Log, remote.Name, emptied, before, now); err != nil {
			return err
		}
		if err := b.Log.AddInstruction(catalog.MainChannel, change.Define, encoded); err != nil {
			return err
		}
		defined = b.Log.LastCommit()
		return b.WaitForMain(defined, changed)
	})
	if err != nil {
		return err
	}
	return peers.Edit(tx.ControlTx, remote, func(p *peers.State) { p.RecordMoves(defined, before, now) })
}

// changedChannels returns the channels of a whose digests are not the same in b.
func changedChannels(a, b *store.SentDefinition) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.Channels)), func(name string) bool { return a.Channels[name] == b.Channels[name] })
}

// ResendDefinition logs a remote's definition, whatever it was last sent.
func ResendDefinition(tx *site.Tx, remote *catalog.Peer) error {
	sent, err := tx.Store.Definitions.Sent(remote.Name)
	if sent == nil {
		return err
	}
	sent.Definition = ""
	for _, t := range tx.Catalog().Tables {
		if t.Unfit == catalog.Gone {
			sent.Tables[t.ID] = store.SentTable{} // The remote may have forgotten that it was dropped.
		}
	}
	if err := tx.Store.Definitions.SetSent(remote.Name, sent); err != nil {
		return err
	}
	return notifySome(tx, Revision{}, new(newColumns), []*catalog.Peer{remote})
}

// orderChannelsUpward keeps the order of what goes up, when the consolidated site has moved tables between channels.
func orderChannelsUpward(tx *site.Tx) error {
	parent := tx.Catalog().Parent()
	if parent == nil {
		return nil
	}
	now := &store.SentDefinition{Channels: definition.ChannelDigests(tx.Plan.Arrangement(parent.Name))}
	before, err := tx.Store.Definitions.Sent(parent.Name)
	if err != nil || before != nil && maps.Equal(before.Channels, now.Channels) {
		return err
	}
	if err := tx.Store.Definitions.SetSent(parent.Name, now); err != nil || before == nil {
		return err
	}
	return peers.WithBarrier(tx, parent.Name, func(b *peers.Barrier) error {
		for _, channel := range changedChannels(now, before) {
			if err := b.WaitForChannels(channel, changedChannels(before, now)); err != nil {
				return err
			}
		}
		return nil
	})
}
