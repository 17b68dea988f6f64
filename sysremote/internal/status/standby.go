package status

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// keptForStandby reports whether the oldest part of a stream's queue is confirmed, and stays only because a standby lacks it.
func keptForStandby(st *store.StreamState, queued store.Queued) bool {
	return queued.Bytes > 0 && queued.First > peers.Droppable(st) && queued.First <= st.Pruned.Offset
}

// standbyNames is how a remote speaks of the standbys, since it is not told which of them lags.
func standbyNames(c *catalog.Catalog) string {
	if len(c.Succession.Names) == 0 {
		return "a standby"
	}
	return "the standby " + strings.Join(c.Succession.Names, " or ")
}

// standbyAdvice is a sentence on what a stream has to do with standbys, or "".
func (b *builder) standbyAdvice(p *peers.State, st *store.StreamState) string {
	c := b.tx.Catalog()
	switch {
	case keptForStandby(st, b.queues[st.Stream]):
		return fmt.Sprintf("It has confirmed changes that %s does not have yet, so they stay in the log here.", standbyNames(c))
	case st != p.Main() || !p.Extracted || p.Consolidated:
		return ""
	case p.TakenOver && !p.Upgraded && st.ReceiveCount == 0 && !peers.Silent(p.Peer):
		return "It turns to this site only once dbremote has been upgraded there."
	case p.TakenOver && st.ReceiveCount == 0 && !peers.Silent(p.Peer):
		return "It has not answered since this site was promoted."
	case !p.Upgraded && p.Standby:
		return "It can be promoted only once dbremote has been upgraded there."
	case !p.Upgraded && b.hasStandby && !peers.Silent(p.Peer):
		return "It keeps no changes for a standby, and turns to none, until dbremote has been upgraded there."
	case p.Standby && b.lags(p):
		return "This standby lags, and remotes keep their changes in their logs until it has them."
	}
	return ""
}

// lags reports whether a standby has changes to confirm, for which some remote is kept waiting.
func (b *builder) lags(standby *peers.State) bool {
	if !standby.Any(func(st *store.StreamState) bool { return b.queues[st.Stream].OldestUnconfirmed != 0 }) {
		return false
	}
	for _, p := range b.peers {
		if p != standby && p.Any(func(st *store.StreamState) bool { return st.Standby.Lacks }) {
			return true
		}
	}
	return false
}

func (b *builder) addStandbyProblems() error {
	why, err := standby.Unfit(b.tx)
	if why != "" {
		b.status.add(StateHeld, "", "this standby could not be promoted as it is, since "+why,
			"Have that changed, so that the statements of the consolidated site suit this one too")
	}
	return err
}
