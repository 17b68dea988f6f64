package replay

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// A workList is what one call of [Apply] has to do. It is found without the write lock, so that an idle run writes nothing.
type workList struct {
	startGroups bool
	// forgetCopies is set if a wait for a rebuild is over.
	forgetCopies bool
	// followReleases is set if a remote has said that it runs another release.
	followReleases bool
	// offerKeys is set if a remote that is to get a new key can now agree one.
	offerKeys bool
	// recoveries names the peers with which a recovery can go on.
	recoveries []string
	// recovering is set if one may come to its end.
	recovering bool
	// keepsLate is set if what is applied may settle exceptions from late messages.
	keepsLate bool
	jobs      []job
}

// A job is to apply some of one peer's channels.
type job struct {
	peer    string
	options Options
	// logCache is the same for all jobs of one call.
	logCache *apply.LogCache
	// batched is set if it may share a database transaction with other jobs.
	batched bool
}

// endRecoveries does what is left once all is applied.
func endRecoveries(w *site.Writer) error {
	var late []string
	canEnd, err := site.Get(w.Site(), func(tx *site.ControlTx) (bool, error) {
		all, err := peers.Extracted(tx)
		for _, p := range all {
			if recovery.HasLate(p) {
				late = append(late, p.Name)
			}
		}
		return recovery.CanEnd(tx, all), err
	})
	for i := 0; err == nil && i < len(late); i++ {
		err = w.InTx(func(tx *site.Tx) error { return recovery.TakeLate(tx, late[i]) })
	}
	if err != nil || !canEnd {
		return err
	}
	return w.InTx(recovery.End)
}

func findWork(tx *site.ControlTx, o Options) (work workList, err error) {
	if standby.IsReplaced(tx.Catalog()) {
		return work, nil
	}
	if !o.Prompt {
		if work.forgetCopies, err = schema.CopiesOutlived(tx); err != nil {
			return work, err
		}
		started, err := channels.GroupsStarted(tx)
		if work.startGroups = !started; err != nil {
			return work, err
		}
	}
	all, err := peers.Extracted(tx)
	if err != nil {
		return work, err
	}
	var ready []*peers.State
	work.recovering = recovery.CanEnd(tx, all)
	for _, p := range all {
		work.followReleases = work.followReleases || p.ReleaseChanged()
		if !recovery.Paused(p) && p.Any(func(st *store.StreamState) bool {
			return st.Waiting() && !st.Restored && peers.Picks(o.Channels, st.Channel)
		}) {
			ready = append(ready, p)
		}
		due, err := rekey.OfferDue(tx, p)
		if work.offerKeys = work.offerKeys || due; err != nil {
			return work, err
		}
		if recovery.CanContinue(tx, p) {
			work.recoveries = append(work.recoveries, p.Name)
		}
		work.keepsLate = work.keepsLate || recovery.KeepsLate(p)
		work.recovering = work.recovering || recovery.InProgress(p) || p.Main().Recovery.Named || recovery.HasLate(p)
	}
	if len(ready) > 0 {
		if err := schema.CheckMigrationIsOver(tx); err != nil {
			return work, err
		}
	}
	work.jobs, err = orderJobs(tx, ready, o)
	return work, err
}

// bulkyBytes is the smallest backlog of one peer's channel that other peers do not wait for.
const bulkyBytes = 256 << 10

// orderJobs leaves bulky channels until all peers have had their other channels applied.
func orderJobs(tx *site.ControlTx, ready []*peers.State, o Options) ([]job, error) {
	var first, last []job
	cache := new(apply.LogCache)
	canOvertake := len(ready) > 1 && len(tx.Catalog().Channels) > 0
	for _, p := range ready {
		var bulky []string
		for i := 0; canOvertake && i < len(p.Streams); i++ {
			if bytes, err := storedBytes(tx, p.Streams[i]); err != nil {
				return nil, err
			} else if bytes >= bulkyBytes {
				bulky = append(bulky, p.Streams[i].Channel)
			}
		}
		light := o
		batched := !p.Consolidated && !recovery.InProgress(p) && !p.Any(func(st *store.StreamState) bool { return st.Cause != "" })
		if len(bulky) > 0 {
			light.Channels = func(channel string) bool { return peers.Picks(o.Channels, channel) && !slices.Contains(bulky, channel) }
			last = append(last, job{p.Name, o, cache, batched})
		}
		first = append(first, job{p.Name, light, cache, batched})
	}
	return append(first, last...), nil
}

// storedBytes returns the size of some streams' stored messages.
func storedBytes(tx *site.ControlTx, streams ...*store.StreamState) (sum int64, err error) {
	for _, st := range streams {
		_, size, err := tx.Store.Inbox.Waiting(st.Stream)
		if err != nil {
			return 0, err
		}
		sum += size
	}
	return sum, nil
}
