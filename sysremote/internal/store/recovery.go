package store

import (
	"example.org/dbremote/offsets"
)

// A Recovery is how far two peers are in resuming, after one of them was restored.
type Recovery struct {
	// Epoch tells the messages since the last recovery from those before.
	Epoch int64
	Stage Stage
	// Asked is the commit whose confirmation would show that there is nothing to recover.
	Asked offsets.Offset
	// KeepMissing is set if it is not safe to take a row that the other site lacks for one that it has deleted.
	KeepMissing bool
	// SkippedBlocks is set once this site has moved its id counters past the blocks that it may have used since its backup.
	SkippedBlocks bool
	// AsOf is when the remote was last known to be in step, by the consolidated site's clock, in Unix milliseconds.
	AsOf int64
	// Skip is how many of the restored remote's next changes were applied here already, and Had how many
	// of this restored site's the remote has. Each channel has its own.
	Skip, Had int64
}

// A Stage is one site's part in a recovery. docs/recovery.md gives their order.
type Stage string

// The stages of the restored site, and then those of its peer.
const (
	NoRecovery Stage = ""
	Asking     Stage = "asking"
	Restarted  Stage = "restarted"
	Merging    Stage = "merging"

	Seeking    Stage = "seeking"
	Replaying  Stage = "replaying"
	Discarding Stage = "discarding"
)
