package inbox

import (
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
)

// noteReport stores a remote's report unless a later one is here. The answer tells the remote which that is.
func noteReport(tx *site.ControlTx, p *peers.State, extra message.Extra) error {
	if extra.Edition == "" {
		return nil
	}
	p.Main().Owed = true
	stored, err := tx.Store.Reports.Get(p.Name)
	if edition := health.Edition(extra.Edition); err == nil && edition.Number() > stored.Edition.Number() {
		stored.Edition, stored.Time, stored.Body = edition, tx.Now(), health.Unpack(p.Name, extra.Health).Encode()
		return tx.Store.Reports.Set(stored)
	}
	return err
}

// noteHeard records which of this site's reports the consolidated site has.
func noteHeard(tx *site.ControlTx, parent *peers.State, extra message.Extra) error {
	if extra.Heard == "" {
		return nil
	}
	own, err := tx.Store.Reports.Get(parent.Name)
	if err != nil || own.Heard == health.Edition(extra.Heard) {
		return err
	}
	own.Heard = health.Edition(extra.Heard)
	if own.Heard != own.Edition && own.Heard.Number() >= own.Edition.Number() {
		own.Edition = "" // This site was restored, so its report is made anew, under a higher number.
	}
	return tx.Store.Reports.Set(own)
}
