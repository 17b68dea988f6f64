package replay

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/store"
)

// waitsAtBarrier reports whether a Wait instruction names a commit that another channel has not applied yet.
func (t *applyTx) waitsAtBarrier(in backlog.Instruction) (bool, error) {
	until, err := message.ReadVector([]byte(in.Blob))
	if err != nil {
		return false, err
	}
	for _, channel := range slices.Sorted(maps.Keys(until)) {
		var applied offsets.Offset
		if st := t.peer.Stream(channel); st != nil {
			applied = st.LogReceived.Offset
		}
		if applied < until[channel] {
			t.wait = store.Wait{Channel: channel, Reason: fmt.Sprintf(
				"a change of schema or of channels lies between, and the channel %s must be applied up to it first", channel)}
			return true, nil
		}
	}
	return false, nil
}

var waitReasons = map[offsets.Wait]string{
	offsets.WaitToReceive: "has not received as far",
	offsets.WaitToApply:   "has older transactions to apply",
}

// waitsForGroup reports whether the group's mode has a transaction wait for another channel.
func (t *applyTx) waitsForGroup(next apply.LogPosition) bool {
	if len(t.cursors) == 1 {
		return false
	}
	group := t.set.Group
	t.members = t.members[:0]
	for _, c := range t.cursors {
		// Where another agent's channel stands matters only in step. If it cannot be read, that agent will say so.
		st, unreadable := c.Stream, group.Mode == offsets.InStep && c.Peek() != nil
		m := offsets.Member{Received: st.Received(), AppliedTime: st.CommitTime, Next: c.Offset()}
		if unreadable || st.Cause != "" && !t.set.Picks(st.Channel) {
			m.Received = st.LogReceived.Offset
		}
		if peers.HasAll(st, m.Received) {
			m.Received = max(m.Received, next.Commit)
		}
		t.members = append(t.members, m)
	}
	wait, member := offsets.Window{Mode: group.Mode, Step: group.Step}.Admit(next.Commit, next.Time, t.members)
	if wait == offsets.NoWait {
		return false
	}
	channel := t.cursors[member].Stream.Channel
	t.wait = store.Wait{Channel: channel, Reason: fmt.Sprintf("the channel %s of the MCG %s %s", channel, group.Name, waitReasons[wait])}
	return true
}
