package recovery

import (
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/summary"
)

// The restored site sends a summary of its rows. Its peer compares that with its own, and
// from then on both deal only with the ranges that differ, and with those that are written meanwhile.

// copies returns the views of a share that the remote holds as plain copies.
func (a actor) copies() (views []*route.View) {
	for _, v := range a.tx.Plan.Share(a.peer.Name).Views() {
		if v.Target == nil && v.Table.Unfit == "" {
			views = append(views, v)
		}
	}
	return views
}

// scan calls each for the rows that this site shares with the peer.
func (a actor) scan(v *route.View, each func(change.Row)) error {
	if !a.peer.Consolidated {
		return v.ScanShare(func(row change.Row) error {
			each(row)
			return nil
		})
	}
	return v.Table.Rows.Scan(func(row change.Row) error {
		if row = v.Project(row); !v.Table.StaysHere(row) {
			each(row)
		}
		return nil
	})
}

// relays reports whether this site can get the changes of its lost log from elsewhere than the peer.
func (a actor) relays() bool { return len(a.tx.Catalog().Peers) > 1 || a.peer.TakenOver }

func (a actor) sendRestart() (err error) {
	p := a.peer
	restart := instruction{Kind: stepRestart}
	if p.Upgraded && p.KeepDays == 0 {
		restart.Relays = a.relays()
		for _, v := range a.copies() {
			if v.UploadOnly() {
				restart.Uploads = append(restart.Uploads, v.Table.ID)
			}
		}
		if restart.Summary, err = a.summarize(); err != nil {
			return err
		}
	}
	if err := noteQuestion(a.tx, a.peer); err != nil {
		return err
	}
	if err := a.send(restart); err != nil {
		return err
	}
	return peers.Save(a.tx.ControlTx, p)
}

func (a actor) summarize() (map[change.TableID]summary.Sums, error) {
	all := map[change.TableID]summary.Sums{}
	for _, v := range a.copies() {
		b := summary.New(v.Table.Table)
		if err := a.scan(v, b.Add); err != nil {
			return nil, err
		}
		// A SUM, or a number of equal rows, that was changed here may be equal by chance to one that was changed in the lost time.
		if counted := v.Table.Summed || len(v.Table.Key) == 0; counted && !a.peer.Consolidated {
			err := apply.EachTouched(a.tx.NewSession(nil), a.peer.Streams, true, func(touched *route.View, row change.Row) {
				if touched == v && row != nil {
					b.Spoil(row)
				}
			})
			if err != nil {
				return nil, err
			}
		}
		all[v.Table.ID] = b.Sums()
	}
	return all, nil
}

// compare returns the ranges in which some rows differ from the peer's summary, or nil if there is none.
func (a actor) compare(theirs map[change.TableID]summary.Sums, scan func(*route.View, func(change.Row)) error) (summary.Scope, error) {
	if theirs == nil {
		return nil, nil
	}
	scope := summary.Scope{}
	for _, v := range a.copies() {
		if sums := theirs[v.Table.ID]; sums != nil {
			b := summary.Like(v.Table.Table, sums)
			if err := scan(v, b.Add); err != nil {
				return nil, err
			}
			scope[v.Table.ID] = b.Differing(sums)
		}
	}
	return scope, nil
}

// sendDifferences restates the ranges that differed, and those with entries in the log, which the remote has applied to other rows or not at all.
func (a actor) sendDifferences() error {
	notes, err := a.tx.Store.Recoveries.Get(a.peer.Name)
	scope, keep := notes.Scope, false
	if a.got.Kind == stepRestart && err == nil {
		keep = stateOf(a.peer).Wary
		scope, err = a.compare(a.got.Summary, a.scan)
	}
	if err != nil {
		return err
	} else if scope == nil {
		return a.restate(nil, keep)
	}
	err = apply.EachTouched(a.tx.NewSession(nil), a.peer.Streams, false, func(v *route.View, row change.Row) {
		if row == nil {
			delete(scope, v.Table.ID)
		} else {
			scope[v.Table.ID].Add(v.Table.Table, row)
		}
	})
	if err != nil {
		return err
	}
	if err := a.send(instruction{Kind: stepScope, Scope: scope}); err != nil {
		return err
	}
	return a.restate(scope, keep)
}

// restate logs a remote's rows that are in a scope, in one transaction. With keep, the remote keeps what that replaces as exceptions.
func (a actor) restate(scope summary.Scope, keep bool) error {
	var flags change.Flags
	if keep {
		flags = change.Answer
	}
	return a.tx.Log(a.peer.Name, func(log *route.LogWriter) error {
		for _, v := range a.tx.Plan.Share(a.peer.Name).Views() {
			if ranges := scope[v.Table.ID]; !ranges.Empty() {
				if err := log.ToOrigin().SynchronizeRanges(v.Table.ID, flags, ranges); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// sendResume ends a remote's part. Restated rows carry no names, so it says which changes are in them.
func (a actor) sendResume() (err error) {
	resume := instruction{Kind: stepResume}
	if a.peer.Upgraded && a.peer.KeepDays == 0 {
		if resume.Origins, err = a.tx.Store.Origins.Furthest(a.peer.Name); err != nil {
			return err
		}
	}
	return a.send(resume)
}

// takeNames records those of the changes that have come within restated rows.
func (a actor) takeNames() error {
	had, err := a.tx.Store.Origins.All(a.peer.Name)
	if err != nil {
		return err
	}
	for channel, names := range a.got.Origins {
		for origin, offset := range names {
			had.Add(channel, origin, offset)
		}
	}
	return a.tx.Store.Origins.AddAll(a.peer.Name, had)
}
