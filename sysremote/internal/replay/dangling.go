package replay

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// warnOfDangling warns of the rows that a peer's changes have left referring to nothing.
func warnOfDangling(s *site.Site, peer string, dangling *apply.DanglingCheck) error {
	return s.Read(func(tx *site.ControlTx) error {
		streams, err := tx.Store.Peers.Streams(peer)
		if err != nil {
			return err
		}
		// While a channel is behind, the other end of a reference may be on its way.
		behind := slices.ContainsFunc(streams, func(st *store.StreamState) bool { return !peers.HasAll(st, st.LogReceived.Offset) })
		dangling.UsePlan(tx.Plan)
		sentences, err := dangling.Report(func(from, to change.TableID) bool { return behind && !tx.Catalog().Together(from, to) })
		tx.Logger.WarnAll(sentences)
		return err
	})
}
