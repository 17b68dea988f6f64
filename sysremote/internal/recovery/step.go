package recovery

import (
	"encoding/json"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A step is the content of a Recover instruction.
type step struct {
	Kind stepKind `json:"step"`
	// Tables outline the remote's share, if it was redefined after the backup.
	Tables []outline `json:"tables,omitempty"`
	// KeepMissing and AsOf are those of [store.Recovery], and Had has that of each channel.
	KeepMissing bool             `json:"wary,omitempty"`
	AsOf        int64            `json:"as_of,omitempty"`
	Had         map[string]int64 `json:"had,omitempty"`
}

// logStep puts something of a step on every stream, so that the peer takes up the new epoch on each.
func logStep(tx *site.Tx, p *peers.State, s step) error {
	blob, err := json.Marshal(s)
	if err != nil {
		return err
	}
	var channels []string
	for _, st := range p.Streams {
		channels = append(channels, st.Channel)
	}
	return peers.Instruct(tx, p.Name, change.Recover, blob, channels...)
}

// HandleStep carries out a peer's Recover instruction.
func HandleStep(tx *site.Tx, p *peers.State, in backlog.Instruction) error {
	var s step
	if json.Unmarshal([]byte(in.Blob), &s) != nil {
		return message.ErrDamaged
	}
	switch decide(stageOf(p), s.Kind, p.Consolidated) {
	case ignore:
		return nil
	case beginMerge:
		return acceptOffer(tx, p, s)
	case restateAndResume:
		if err := restateShare(tx, p.Name, p.Main().Recovery.KeepMissing); err != nil {
			return err
		}
		if err := logStep(tx, p, step{Kind: stepResume}); err != nil {
			return err
		}
	case endMerge:
		if err := restateShare(tx, p.Name, false); err != nil {
			return err
		}
	case finish:
	}
	tx.Logger.Infof("Recovery with %s is finished here.", p.Name)
	return peers.Edit(tx.ControlTx, p.Peer, func(p *peers.State) { p.Main().Recovery.Stage = store.NoRecovery })
}

func acceptOffer(tx *site.Tx, p *peers.State, offer step) error {
	if err := checkOffer(tx, p.Peer, offer.Tables); err != nil {
		return err
	}
	r := &p.Main().Recovery
	r.Stage, r.KeepMissing, r.AsOf = store.Merging, offer.KeepMissing, offer.AsOf
	for _, st := range p.Streams {
		st.Recovery.Had = offer.Had[st.Channel]
	}
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	return resume(tx, p)
}

// resume has a remote apply our changes again, under the share as this site knows it.
func resume(tx *site.Tx, p *peers.State) error {
	if err := logStep(tx, p, step{Kind: stepResume}); err != nil {
		return err
	}
	return schema.ResendDefinition(tx, p.Peer)
}

// restateShare logs all of a remote's tables whole, in one transaction. With keep, the remote keeps what that replaces as exceptions.
func restateShare(tx *site.Tx, remote string, keep bool) error {
	var flags change.Flags
	if keep {
		flags = change.Answer
	}
	return tx.Log(remote, func(log *route.LogWriter) error {
		for _, v := range tx.Plan.Share(remote).Views() {
			if err := log.Synchronize(v.Table.ID, flags); err != nil {
				return err
			}
		}
		return nil
	})
}
