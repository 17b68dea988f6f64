package status

import (
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A GroupStatus is how far one multiple consistency group has come with the changes of one peer.
type GroupStatus struct {
	Name string       `json:"name"`
	Peer string       `json:"peer"`
	Mode offsets.Mode `json:"mode"`
	// Channels are the active ones, which all below is about, and Off the others.
	Channels []string `json:"channels"`
	Off      []string `json:"off"`
	// CommonPoint is the peer's commit up to which every channel has applied all. The
	// peer logged it at CommonTime, which is nil until the first is applied.
	CommonPoint offsets.Offset `json:"common_point"`
	CommonTime  *time.Time     `json:"common_time"`
	// Level is set if no channel has applied anything past CommonPoint, so that the site is exactly as of then.
	Level bool `json:"level"`
	// Received is how far every channel has received: a run of all of them brings CommonPoint at least to there.
	Received offsets.Offset `json:"received"`
	// WaitingFor is the channel that the others wait for, since WaitingSince; or empty.
	WaitingFor   string     `json:"waiting_for"`
	WaitingSince *time.Time `json:"waiting_since"`
}

// groupStatuses returns those of one peer.
func groupStatuses(tx *site.ControlTx, p *peers.State) (all []GroupStatus) {
	sets := channels.Sets(tx, p, nil)
	for _, group := range tx.Plan.Arrangement(p.Name).Groups {
		status := GroupStatus{Name: group.Name, Peer: p.Name, Mode: group.Mode, Channels: []string{}, Off: []string{}}
		for _, channel := range group.Channels {
			if slices.Contains(tx.Catalog().Off, channel) {
				status.Off = append(status.Off, channel)
			} else {
				status.Channels = append(status.Channels, channel)
			}
		}
		if i := slices.IndexFunc(sets, func(set channels.Set) bool { return set.Group == group }); i >= 0 {
			status.findCommonPoint(sets[i])
			status.findLongestWait(p, sets[i])
		}
		all = append(all, status)
	}
	return all
}

// findCommonPoint also finds how far all channels have received.
func (status *GroupStatus) findCommonPoint(set channels.Set) {
	through := peers.LastApplied(set.Streams)
	for _, st := range set.Streams {
		status.Received = max(status.Received, st.Received())
	}
	for _, st := range set.Streams {
		// A channel with nothing before its next change is as good as applied up to there.
		if !peers.HasAll(st, st.LogReceived.Offset) {
			through = min(through, max(st.LogReceived.Offset, st.Next-1))
		}
		if !peers.HasAll(st, st.Received()) {
			status.Received = min(status.Received, st.Received())
		}
	}
	status.Level = through == peers.LastApplied(set.Streams)
	for _, st := range set.Streams {
		if applied := st.LogReceived.Offset; applied <= through && applied >= status.CommonPoint {
			if status.CommonPoint = applied; st.CommitTime != 0 {
				status.CommonTime = timeOfMillis(st.CommitTime)
			}
		}
	}
}

func (status *GroupStatus) findLongestWait(p *peers.State, set channels.Set) {
	var longest store.Wait
	for _, st := range set.Streams {
		if wait := p.Wait(st); wait.Channel != "" && (longest.Channel == "" || wait.Since.Before(longest.Since)) {
			longest = wait
		}
	}
	status.WaitingFor, status.WaitingSince = longest.Channel, timeOrNil(longest.Since)
}
