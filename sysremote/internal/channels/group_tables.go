package channels

import (
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// groupTables is the content of SYSREMOTEMCGPARMS and SYSREMOTEMCGSYNC that follows from the catalog.
type groupTables struct {
	parms   []store.GroupSettings
	members map[store.Stream]store.Membership
}

func byGroup(a, b store.GroupSettings) int { return strings.Compare(a.Group, b.Group) }

func storedTables(tx *site.ControlTx) (t groupTables, err error) {
	if t.parms, err = tx.Store.Groups.Settings(); err != nil {
		return t, err
	}
	slices.SortFunc(t.parms, byGroup)
	t.members, err = tx.Store.Groups.Memberships()
	return t, err
}

// declaredTables has every channel active that is not switched off.
func declaredTables(tx *site.ControlTx) groupTables {
	c, t := tx.Catalog(), groupTables{members: map[store.Stream]store.Membership{}}
	for _, g := range c.Groups {
		t.parms = append(t.parms, store.GroupSettings{Group: g.Name, Interval: g.Interval, Step: g.Step, Mode: g.Mode})
	}
	slices.SortFunc(t.parms, byGroup)
	for _, p := range c.Peers {
		for _, g := range tx.Plan.Arrangement(p.Name).Groups {
			for _, channel := range g.Channels {
				member := store.Membership{Group: g.Name, State: store.ActiveMember}
				if slices.Contains(c.Off, channel) {
					member.State = store.InactiveMember
				}
				t.members[store.Stream{Peer: p.Name, Channel: channel}] = member
			}
		}
	}
	return t
}

// SyncGroupTables makes the two tables agree with the catalog. A channel that is new in its group gets the given state.
func SyncGroupTables(tx *site.ControlTx, initial store.MemberState) error {
	stored, err := storedTables(tx)
	if err != nil {
		return err
	}
	declared := declaredTables(tx)
	if !slices.Equal(stored.parms, declared.parms) {
		if err := tx.Store.Groups.SetSettings(declared.parms); err != nil {
			return err
		}
	}
	streams := maps.Clone(declared.members)
	maps.Copy(streams, stored.members)
	for stream := range streams {
		was, member := stored.members[stream], declared.members[stream]
		if member.State == store.ActiveMember && (was.Group != member.Group || was.State == store.NewMember) {
			member.State = initial
		}
		if member == was {
			continue
		}
		if err := tx.Store.Groups.SetMembership(stream, member, tx.Now()); err != nil {
			return err
		}
	}
	return nil
}

// GroupsStarted reports whether the two tables are as [StartGroups] leaves them.
func GroupsStarted(tx *site.ControlTx) (bool, error) {
	if len(tx.Catalog().Groups) == 0 {
		return true, nil
	}
	stored, err := storedTables(tx)
	declared := declaredTables(tx)
	return slices.Equal(stored.parms, declared.parms) && maps.Equal(stored.members, declared.members), err
}

// StartGroups activates new channels, and undoes what somebody else has written to the two tables.
func StartGroups(tx *site.ControlTx) error {
	stored, err := storedTables(tx)
	if err != nil {
		return err
	}
	declared := declaredTables(tx)
	if !slices.Equal(stored.parms, declared.parms) {
		tx.Logger.Warn("SYSREMOTEMCGPARMS did not agree with the declared groups, and was put back. A group is changed with ALTER MCG.")
	}
	agrees := func(was, member store.Membership) bool {
		return was == member || was.Group == member.Group && was.State == store.NewMember && member.State == store.ActiveMember
	}
	if !maps.EqualFunc(stored.members, declared.members, agrees) {
		tx.Logger.Warn("SYSREMOTEMCGSYNC did not agree with the declared groups, and was put back. " +
			"A channel is switched with dbremote mcg on or off.")
	}
	return SyncGroupTables(tx, store.ActiveMember)
}

// RecordProgress writes to SYSREMOTEMCGSYNC and SYSREMOTEMCGMON what a group's picked channels have done since p was last saved.
func RecordProgress(tx *site.ControlTx, p *peers.State, set Set) error {
	now, group, upTo := tx.Now(), set.Group, set.Streams[0].StoredTime
	for _, st := range set.Streams {
		if upTo = min(upTo, st.StoredTime); group.Mode == offsets.InStep && st.Waiting() && st.CommitTime != 0 {
			upTo = min(upTo, st.CommitTime+group.Step)
		}
	}
	for _, st := range set.Picked {
		before := p.Stored(st)
		interval := store.Interval{
			Group: group.Name, Channel: st.Channel, Start: now.Truncate(time.Duration(group.Interval) * time.Millisecond),
			Transactions: st.Transactions - before.Transactions, WaitingFor: st.Wait.Channel,
		}
		if before.Wait.Channel != "" {
			interval.Waited, interval.WaitingFor = max(now.Sub(before.Wait.Since), 0), before.Wait.Channel
		}
		if err := tx.Store.Groups.SetProgress(st, upTo, now); err != nil {
			return err
		}
		if err := tx.Store.Groups.Monitor(interval); err != nil {
			return err
		}
	}
	return nil
}
