package standby

import (
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
)

// A former top's log for the standby has all that it never passed on. Some of that has since come back from
// the remotes, and the rest is the work that it rejoins with.

// A rejoin compares a former top with the site that has taken its place. Each is in a transaction.
type rejoin struct {
	here, former *site.Tx
	filter       *apply.LeftoverFilter
	// remotes are those that this site has taken over, and that can answer.
	remotes []rejoinRemote
	// owners holds the remote by which each origin's changes had reached the former top.
	owners map[change.Origin]*peers.State
	unsent *apply.Unsent
}

// A rejoinRemote is one remote's state at both sites.
type rejoinRemote struct{ now, before *peers.State }

// WorkOfFormerTop returns what only a former top has, for it to rejoin with. Unsent is nil if its log does not continue what
// this site had of it, as after a restore of either. The former top must have logged what it has captured.
func WorkOfFormerTop(here, former *site.Tx) (work apply.Former, err error) {
	took := here.Catalog().Succession.Took
	if took.From != former.Catalog().Site || former.Catalog().Peer(here.Catalog().Site) == nil {
		return work, nil
	}
	standby, err := peers.Load(former.ControlTx, former.Catalog().Peer(here.Catalog().Site))
	if err != nil {
		return work, err
	}
	if same, err := continues(former.ControlTx, standby, took.Marks); !same {
		return work, err
	}
	r := &rejoin{here: here, former: former, filter: apply.NewLeftoverFilter(here.NewSession(nil)), unsent: apply.NewUnsent(former.Store)}
	if err := r.loadRemotes(); err != nil {
		return work, err
	}
	waiting, err := former.DB.Capture().Waiting()
	work = apply.Former{Unsent: r.unsent, InStep: waiting == 0}
	for i := 0; err == nil && i < len(standby.Streams); i++ {
		var complete bool
		stream := standby.Streams[i].Stream
		complete, err = apply.EachLeftover(former.NewSession(nil), stream, took.Marks[stream.Channel].Offset, r.add)
		work.InStep = work.InStep && complete
	}
	return work, err
}

// continues reports whether the former top's log for the standby has the commits at which that was promoted, and all after them.
func continues(former *site.ControlTx, standby *peers.State, marks map[string]offsets.Mark) (bool, error) {
	for _, st := range standby.Streams {
		mark := marks[st.Channel]
		entry, err := former.Store.Log.Holding(st.Stream, mark.Offset)
		if logged := mark == st.ConfirmSent || mark.Offset > st.ConfirmSent.Offset && entry.Mark.Tag == mark.Tag; err != nil || !logged {
			return false, err
		}
	}
	return true, nil
}

func (r *rejoin) loadRemotes() error {
	r.owners = map[change.Origin]*peers.State{}
	all, err := peers.Extracted(r.here.ControlTx)
	for _, now := range all {
		peer := r.former.Catalog().Peer(now.Name)
		if !now.TakenOver || peer == nil || peers.Silent(now.Peer) {
			continue
		}
		before, err := peers.Load(r.former.ControlTx, peer)
		if err != nil {
			return err
		}
		relayed, err := r.former.Store.Origins.All(now.Name)
		if err != nil {
			return err
		}
		r.remotes = append(r.remotes, rejoinRemote{now: now, before: before})
		for _, st := range before.Streams {
			r.owners[before.Origin(before.Name, st.Channel)] = now
			for origin := range relayed[st.Channel] {
				r.owners[origin] = now
			}
		}
	}
	return err
}

// add takes a leftover unless a remote has brought it back. While a remote may yet do so, there is no telling.
func (r *rejoin) add(l apply.Leftover) error {
	if owner := r.owners[l.Name.Origin]; owner != nil && recovery.InProgress(owner) {
		return r.tooEarly(owner)
	} else if owner != nil {
		return nil
	}
	var had []string
	for _, remote := range r.remotes {
		channel := r.former.Plan.Arrangement(remote.now.Name).ChannelOf(l.Table.ID)
		now, before := remote.now.Stream(channel), remote.before.Stream(channel)
		if !recovery.InProgress(remote.now) {
			if now != nil && now.Recovery.Position >= l.Place {
				had = append(had, remote.now.Name)
			}
		} else if before != nil && before.LogSent.Offset >= l.Place {
			if rest, err := r.filter.Beyond(l, []string{remote.now.Name}); err != nil {
				return err
			} else if rest != l.Change {
				return r.tooEarly(remote.now)
			}
		}
	}
	rest, err := r.filter.Beyond(l, had)
	if rest == nil {
		return err
	}
	return r.unsent.Add(l.Table, rest)
}

func (r *rejoin) tooEarly(remote *peers.State) error {
	return fmt.Errorf("%s has changes that %s may yet bring back too, and they would count twice: "+
		"let the agents run until %[2]s has turned to this site, or revoke it if it is lost", r.former.Catalog().Site, remote.Name)
}
