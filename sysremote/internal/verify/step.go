package verify

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// A received step is one from a peer, at its place in that peer's log.
type received struct {
	*protocol.Step
	stream store.Stream
	// unseen is this site's log beyond seen, which is how far the peer had applied it.
	unseen *apply.UnseenIndex
	seen   offsets.Vector
}

// HandleStep carries out a peer's Compare instruction. The rows that it names are compared at once,
// since this is their place in the peer's log. dangling is told of the rows that a repair writes.
func HandleStep(tx *site.Tx, peer *catalog.Peer, in backlog.Instruction, unseen *apply.UnseenIndex, dangling *apply.DanglingCheck) error {
	step, err := protocol.Decode(in.Blob)
	if err != nil || step.Kind.IsQuestion() != peer.Consolidated {
		// No row is at stake, so replication goes on.
		tx.Logger.Warnf("%s has sent a step of a verification that is malformed or too large, and it is ignored. "+
			"Check that both sites run the same release.", peer.Name)
		return abandon(tx, peer.Name)
	}
	r := received{Step: step, stream: store.Stream{Peer: peer.Name, Channel: in.Channel}, unseen: unseen, seen: in.Seen}
	if peer.Consolidated {
		return answer(tx, r, dangling)
	}
	return withAsker(tx, r.stream, step, func(a *asker) error { return a.takeAnswer(r) })
}

func logStep(tx *site.Tx, stream store.Stream, step *protocol.Step) error {
	return tx.Log(stream.Peer, func(log *route.LogWriter) error {
		return log.AddInstruction(stream.Channel, change.Compare, step.Encode())
	})
}
