package inbox

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
)

// noteRelease takes in what a message says of its sender's program. Any epoch counts, since only a restore puts a site back on an earlier one.
func (w *writer) noteRelease(p *peers.State, m *message.Message) {
	earlier, heard := w.releases[p.Name]
	if !heard {
		earlier = p.Said
	}
	said := catalog.Release{Upgraded: m.Upgraded, Since: m.TimeSealed}
	if !said.Supersedes(earlier, w.tx.Now().UnixMilli()) {
		return
	}
	w.releases[p.Name] = said
	// The peer's former program has ignored what this site said of itself.
	p.Main().Owed = p.Main().Owed || said.Upgraded
}

func (w *writer) saveReleases() error {
	if len(w.releases) == 0 {
		return nil
	}
	for name, said := range w.releases {
		if said.Upgraded {
			continue
		}
		// The first release neither makes reports nor keeps them.
		if err := w.tx.Store.Reports.Drop(name); err != nil {
			return err
		}
	}
	return w.tx.EditCatalog(func(c *catalog.Catalog) {
		for name, said := range w.releases {
			p := c.Peer(name)
			if p.Said = said; p.Consolidated {
				p.Upgraded = said.Upgraded
			}
		}
	})
}
