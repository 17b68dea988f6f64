package replay

import (
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/words"
)

// A tally is what people and hooks are told of the transactions that were committed for one peer.
type tally struct {
	tables map[string]bool
	// undone counts the rows of each table in which the consolidated site has undone this site's changes.
	undone map[string]int64
}

func newTally() *tally { return &tally{tables: map[string]bool{}, undone: map[string]int64{}} }

func (t *applyTx) noteTables(changes []change.Change) {
	var last change.TableID
	for i := range changes {
		if c := &changes[i]; c.Table != last && c.Op != change.Ask {
			last, t.written[c.Table] = c.Table, true
		}
	}
}

func (y *tally) add(t *applyTx) {
	if t.held >= t.changes {
		return
	}
	for id := range t.written {
		if local := t.tx.Catalog().LocalTarget(id); local != nil && local.Mapping != nil {
			y.tables[local.Mapping.Name] = true
		} else if table := t.tx.Plan.Describe(id); table != nil {
			y.tables[table.LastName()] = true
		}
	}
	if t.session != nil {
		for table, rows := range t.session.Undone {
			y.undone[table] += rows
		}
	}
}

func (y *tally) tell(logger site.Logger, peer string, o Options) {
	if o.OnApplied != nil && len(y.tables) > 0 {
		o.OnApplied(peer, slices.Sorted(maps.Keys(y.tables)))
	}
	for _, table := range slices.Sorted(maps.Keys(y.undone)) {
		logger.Warnf("%s could not apply what was written here to %s of %s, and has undone it here. "+
			"It holds that, or has given it another id. To see more, run: dbremote status", peer, words.Count(y.undone[table], "row"), table)
	}
}
