package route

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Collector logs what it has collected once that is either of these.
const (
	maxCollected      = 4000
	maxCollectedBytes = 4 << 20
)

// A Collector adds captured changes to a log. Where routing them has to ask a server, it does so for many at a time.
type Collector struct {
	log *LogWriter
	// collects is set if that is so.
	collects bool
	changes  []change.Change
	bytes    int
}

// NewCollector returns one for a log, which must not be used otherwise until [Collector.Flush].
func NewCollector(l *LogWriter) *Collector {
	c := &Collector{log: l}
	for _, t := range l.plan.tables {
		asks := func(a *article) bool { return a.via != nil || a.where != nil || a.hasExpression() }
		c.collects = c.collects || l.plan.Batches() && (t.uploaded || slices.ContainsFunc(t.articles, asks))
	}
	return c
}

// hasExpression reports whether the article's SUBSCRIBE BY is more than a column.
func (a *article) hasExpression() bool {
	return a.declared.SubscribeBy != "" && a.table.Column(a.declared.SubscribeBy) < 0
}

// Add takes a write with whole rows, or a commit.
func (c *Collector) Add(captured *change.Change) error {
	if !c.collects {
		return c.route(captured)
	}
	kept := *captured
	kept.Old, kept.New = slices.Clone(kept.Old), slices.Clone(kept.New)
	c.changes, c.bytes = append(c.changes, kept), c.bytes+kept.Old.Size()+kept.New.Size()
	if len(c.changes) < maxCollected && c.bytes < maxCollectedBytes {
		return nil
	}
	return c.Flush()
}

func (c *Collector) route(captured *change.Change) error {
	if captured.Op == change.Commit {
		return c.log.Commit(captured.Flags&change.Atomic != 0)
	}
	return c.log.Add(captured)
}

// Flush logs all that has been collected.
func (c *Collector) Flush() error {
	changes, plan := c.changes, c.log.plan
	if c.changes, c.bytes = nil, 0; len(changes) == 0 {
		return nil
	}
	read := func(engine.Batch) {
		for i := range changes {
			if captured := &changes[i]; captured.Op != change.Commit {
				plan.tables[captured.Table].ReadAhead(captured.Old, captured.New)
			}
		}
	}
	return plan.Batch(read, func() (err error) {
		for i := 0; err == nil && i < len(changes); i++ {
			err = c.route(&changes[i])
		}
		return err
	})
}
