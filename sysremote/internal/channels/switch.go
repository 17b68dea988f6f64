package channels

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Switch takes a channel into its group or out of it, at this site.
func Switch(tx *site.ControlTx, channel string, on bool) error {
	if err := Check(tx.Catalog(), channel); err != nil {
		return err
	}
	if tx.Catalog().GroupOf(channel) == nil {
		return site.Usagef("the channel %s is in no MCG: to see the groups, run: dbremote sql --dump", channel)
	}
	err := tx.EditCatalog(func(c *catalog.Catalog) {
		if c.Off = slices.DeleteFunc(c.Off, func(off string) bool { return off == channel }); !on {
			c.Off = append(c.Off, channel)
		}
	})
	if err != nil {
		return err
	}
	if err := tx.LoadCatalog(); err != nil {
		return err
	}
	if err := SyncGroupTables(tx, store.ActiveMember); err != nil || on {
		return err
	}
	return endWaits(tx, channel)
}

// endWaits forgets that a channel waits for others, or is waited for. The next run finds out what still does.
func endWaits(tx *site.ControlTx, channel string) error {
	all, err := peers.Extracted(tx)
	if err != nil {
		return err
	}
	for _, p := range all {
		for _, st := range p.Streams {
			if st.Wait.Channel == channel || st.Channel == channel && st.Wait.Channel != "" {
				st.Wait = store.Wait{}
			}
		}
	}
	return peers.Save(tx, all...)
}
