package standby

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
)

func changeParent(*site.ControlTx, *catalog.Peer) error { return nil }
func noteTakeOver(*site.Tx, *catalog.Peer) error        { return nil }

func resume(tx *site.Tx, remote *catalog.Peer) error {
	err := peers.Edit(tx.ControlTx, remote, func(p *peers.State) { p.Main().Restored, p.Main().Recovery.SkippedBlocks = true, true })
	if err == nil {
		_, err = recovery.Start(tx, remote.Name)
	}
	return err
}
