package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// A restored site has its rows back from several sources: each remote that has sent up its share, and [store.Former].
// Each source had the lost log up to some place, and so had some of each origin's changes, in the rows of its share.
type sources struct {
	session *Session
	former  *store.RecoveryNotes
	// anyLeft caches whether some remote has told of rows that have left its share.
	anyLeft map[change.TableID]bool
}

func newSources(s *Session) *sources {
	return &sources{session: s, anyLeft: map[change.TableID]bool{}}
}

// channelOf returns the channel by which a source has had a table, or "" if it has not.
func (x *sources) channelOf(source string, t *route.Table) (_ string, err error) {
	if source != store.Former {
		if share := x.session.Plan.Share(source); share == nil || share.View(t.ID) == nil || share.View(t.ID).Target != nil {
			return "", nil
		}
		return x.session.Plan.Arrangement(source).ChannelOf(t.ID), nil
	}
	if x.former == nil {
		x.former = new(store.RecoveryNotes)
		*x.former, err = x.session.Store.Recoveries.Get(store.Former)
	}
	return x.former.Channels[t.ID], err
}

// A sourceSet is some sources of one table, grouped so that each filter is tried once.
type sourceSet struct {
	// former is set if it has that source, which has had every row.
	former bool
	views  []*route.View
	peers  [][]string
}

func (x *sources) setOf(t *route.Table, names []string) (set sourceSet) {
	for _, name := range names {
		if name == store.Former {
			set.former = true
			continue
		}
		v := x.session.Plan.Share(name).View(t.ID)
		at := slices.Index(set.views, v)
		if at < 0 {
			at, set.views, set.peers = len(set.views), append(set.views, v), append(set.peers, nil)
		}
		set.peers[at] = append(set.peers[at], name)
	}
	return set
}

// A coverage says of each column of a row whether a source has had it. It is nil if none has had the row.
type coverage []bool

func (c coverage) has(column int) bool { return c != nil && c[column] }

// cover returns what a set of sources would have had of a row.
func (x *sources) cover(set sourceSet, t *route.Table, row change.Row) (covered coverage, err error) {
	add := func(visible func(int) bool) {
		if covered == nil {
			covered = make(coverage, len(t.Columns))
		}
		for i := range covered {
			covered[i] = covered[i] || visible(i)
		}
	}
	if set.former {
		c := x.session.Plan.Catalog()
		add(func(i int) bool { return c.Parent() == nil || c.Inherits(t.Columns[i].ID) })
	}
	for i, v := range set.views {
		if !row.Whole() && !v.Unfiltered() {
			continue
		}
		contained, err := v.Contains(row)
		if contained {
			contained, err = x.stillHad(v, set.peers[i], row)
		}
		if err != nil {
			return nil, err
		} else if contained {
			add(v.Visible)
		}
	}
	return covered, nil
}

// stillHad reports whether there is one among some remotes whose share a row had not left.
func (x *sources) stillHad(v *route.View, remotes []string, row change.Row) (_ bool, err error) {
	t, left := v.Table, x.session.Store.LeftRows
	anyLeft, known := x.anyLeft[t.ID]
	if !known {
		anyLeft, err = left.Any(t.ID)
		x.anyLeft[t.ID] = anyLeft
	}
	if !anyLeft || err != nil {
		return true, err
	}
	lacking, err := left.Peers(t.ID, summary.KeyHash(t.Table, v.Project(row)))
	return slices.ContainsFunc(remotes, func(remote string) bool { return !lacking[remote] }), err
}

// fresher returns the sources of a table that have had at least as much of the lost log as a remote.
func (x *sources) fresher(streams []*store.StreamState, remote string, t *route.Table) (set sourceSet, err error) {
	byStream := map[store.Stream]store.Recovery{}
	for _, st := range streams {
		byStream[st.Stream] = st.Recovery
	}
	var names []string
	position := func(source string) store.Recovery {
		channel, failure := x.channelOf(source, t)
		if failure != nil {
			err = failure
		}
		if source == store.Former {
			return store.Recovery{Position: x.former.Known[channel]}
		}
		return byStream[store.Stream{Peer: source, Channel: channel}]
	}
	theirs := position(remote)
	if known := position(store.Former).Position; theirs.Position != 0 && known >= theirs.Position {
		names = append(names, store.Former)
	}
	for _, st := range streams {
		if st.Stream != store.MainStream(st.Peer) || st.Consolidate != "N" || st.Peer == remote {
			continue
		}
		other := position(st.Peer)
		if other.Position == theirs.Position && other.Position != 0 && st.Recovery.Stage == restore.Merging {
			continue // Its rows may be yet to come, and each of the two would leave them to the other.
		}
		if isAsFresh(other, theirs) {
			names = append(names, st.Peer)
		}
	}
	return x.setOf(t, names), err
}

// isAsFresh reports whether one source has had at least as much of the lost log as another. A site of the first release tells only a time.
func isAsFresh(source, other store.Recovery) bool {
	if source.Position != 0 && other.Position != 0 {
		return source.Position >= other.Position
	}
	return source.AsOf > other.AsOf
}
