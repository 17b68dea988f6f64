// Package recovery notices that a site was restored from a backup, and brings it and a peer back in step.
//
// detect.go notices the restore, and start.go is the restored site's first move. The peer looks for where
// the two logs part in fork.go. From there the two exchange steps: stage.go says what each
// step calls for, and step.go does that. docs/recovery.md tells the whole story.
package recovery

import (
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/store"
)

// InProgress reports whether a recovery with the peer is under way.
func InProgress(p *peers.State) bool { return stageOf(p) != store.NoRecovery }

// SeekingFork reports whether the peer was restored, and it is not yet known which of its changes are new. See [FindFork].
func SeekingFork(p *peers.State) bool { return stageOf(p) == store.Seeking }

// Discarding reports whether the peer's changes are passed over, since it is about to restate them all.
func Discarding(p *peers.State) bool { return stageOf(p) == store.Discarding }

func stageOf(p *peers.State) store.Stage { return p.Main().Recovery.Stage }

// Epoch tells the messages since the last recovery from those before.
func Epoch(p *peers.State) int64 { return p.Main().Recovery.Epoch }

// RestartMark returns what a stream's messages carry to make the peer take up our epoch, or nil once it has.
// A ONE WAY remote never says that it has.
func RestartMark(p *peers.State, st *store.StreamState) *offsets.Mark {
	if stageOf(p) == store.Restarted || peers.Silent(p.Peer) && Epoch(p) != 0 {
		return new(st.ConfirmSent)
	}
	return nil
}

// Advice is a sentence on a recovery that is under way, or "".
func Advice(p *peers.State) string {
	switch stageOf(p) {
	case store.NoRecovery:
		return ""
	case store.Asking:
		return fmt.Sprintf("%s has been asked whether this site was restored. Recovery goes on as the two agents run.", p.Name)
	case store.Restarted, store.Merging:
		return fmt.Sprintf("This site is recovering with %s, which goes on as the two agents run.", p.Name)
	}
	return fmt.Sprintf("%s was restored and is recovering, which goes on as the two agents run.", p.Name)
}

// A stepKind names a step that one site logs for the other.
type stepKind string

const (
	// stepRestart ends what the restored site sends again.
	stepRestart stepKind = "restart"
	// A remote's rows, and then its unconfirmed work, come between stepOffer and stepOffered.
	stepOffer   stepKind = "offer"
	stepOffered stepKind = "offered"
	// stepResume, from the consolidated site, ends the remote's part.
	stepResume stepKind = "resume"
)

// An action is what a site does about a peer's step.
type action int

const (
	// ignore is for a step that is left over from an earlier try.
	ignore action = iota
	// restateAndResume sends a restored remote its share, and tells it to resume.
	restateAndResume
	// beginMerge has a restored consolidated site take the remote's rows, and endMerge sends the remote its share.
	beginMerge
	endMerge
	// finish ends a remote's part.
	finish
)

// decide returns what a step calls for at a stage.
func decide(stage store.Stage, step stepKind, fromConsolidated bool) action {
	switch {
	case step == stepRestart && stage == store.Replaying:
		return restateAndResume
	case step == stepResume && fromConsolidated && (stage == store.Restarted || stage == store.Discarding):
		return finish
	case step == stepOffer && !fromConsolidated && stage == store.Restarted:
		return beginMerge
	case step == stepOffered && stage == store.Merging:
		return endMerge
	}
	return ignore
}
