package status

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// Stopped returns why each stopped peer is.
func Stopped(tx *site.ControlTx) (stopped []*site.StoppedError, err error) {
	if standby.IsReplaced(tx.Catalog()) {
		return []*site.StoppedError{standby.Replaced(tx.Catalog())}, nil
	}
	drift, err := schema.DetectDrift(tx)
	if err != nil {
		return nil, err
	}
	all, err := peers.Extracted(tx)
	for _, p := range all {
		for _, st := range p.Streams {
			if why := whyStopped(tx, p.Peer, st, drift); why != nil {
				stopped = append(stopped, why)
				break
			}
		}
	}
	return stopped, err
}

func whyStopped(tx *site.ControlTx, p *catalog.Peer, st *store.StreamState, drift *schema.Drift) *site.StoppedError {
	stop := findStop(tx.Catalog(), p, st, drift)
	if stop != nil {
		stop.Remedy = peers.CompleteRemedy(tx, p.Name, stop.Remedy)
	}
	return stop
}

func findStop(c *catalog.Catalog, p *catalog.Peer, st *store.StreamState, drift *schema.Drift) *site.StoppedError {
	switch {
	case c.Succession.ReplacedBy == p.Name:
		return standby.Replaced(c)
	case st.Diverged || st.Recovery.Waits():
		return recovery.Stop(c, p, st)
	case drift.Obstacle != nil:
		return drift.Obstacle.Stop(p.Name)
	case st.Cause != "":
		return &site.StoppedError{Peer: p.Name, Cause: st.Cause, Remedy: st.Remedy}
	}
	return nil
}
