package prewrite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// maxRun is how many rows are written before the effects of their triggers are fetched.
const maxRun = 64

// writeRows makes some of the leading changes, which are to one table, and keeps their rows. It returns how many.
func (w *Writer) writeRows(t *table, changes []change.Change) (int, error) {
	firing, fires := apply.Firing(t.Table.Table, w.author)
	// To fetch effects costs several round trips. So rows go together while their triggers write nothing that is replicated.
	run := []*write{newWrite(t, &changes[0])}
	for t.quiet && !w.Cautious && len(run) < min(len(changes), maxRun) && changes[len(run)].Table == t.ID {
		run = append(run, newWrite(t, &changes[len(run)]))
	}
	storeAll := func() (err error) {
		for i := 0; err == nil && i < len(run); i++ {
			err = w.store(t, run[i])
		}
		return err
	}
	if !fires {
		return len(run), storeAll()
	}
	var effects []change.Change
	ran, err := w.db.fork.Triggers().Run(t.Table.Table, firing, storeAll, func(effect *change.Change) error {
		kept := *effect
		kept.Old, kept.New = slices.Clone(effect.Old), slices.Clone(effect.New)
		effects = append(effects, kept)
		return w.keep(effect.Old.Size() + effect.New.Size())
	})
	if err != nil {
		return 0, err
	}
	for _, made := range run {
		made.firing, made.ran = &firing, ran
	}
	w.triggered = true
	return len(run), w.shareEffects(t, run, effects)
}

// newWrite returns the write that the rules will ask for, if the row is as the change expects it.
func newWrite(t *table, c *change.Change) *write {
	made := &write{table: t.ID, op: c.Op, given: c.New}
	if c.Op != change.Insert {
		made.identity = t.Identity(c.Old)
	}
	if c.Op == change.Update {
		made.given = slices.Clone(c.New)
		for i, v := range c.Old {
			if v == c.New[i] {
				made.given[i] = change.Value{}
			}
		}
	}
	return made
}

func (w *Writer) store(t *table, made *write) (err error) {
	found := false
	switch rewriter, rewrites := t.own.(engine.Respeller); {
	case w.ctx.Err() != nil:
		return w.ctx.Err()
	case made.op == change.Insert:
		made.stored, err = t.own.Insert(made.given)
	case made.op == change.Delete:
		found, err = t.own.Delete(made.identity)
	case rewrites:
		made.stored, err = rewriter.Rewrite(made.identity, made.given)
	}
	if err != nil {
		return err
	}
	name := t.nameOf(rowOf(made.identity, made.given))
	if made.stored = slices.Clone(made.stored); made.stored == nil && !found || made.stored != nil && t.nameOf(made.stored) != name {
		return ErrUnforeseen
	}
	t.unconfirmed[name] = append(t.unconfirmed[name], made)
	return w.keep(made.stored.Size())
}

func (w *Writer) keep(bytes int) error {
	if w.keptBytes += bytes; w.keptBytes > maxKeptBytes {
		return ErrUnforeseen
	}
	return nil
}

// shareEffects gives each write of a run its effects. That can be done if there is only one write, or if each has only itself.
func (w *Writer) shareEffects(t *table, run []*write, effects []change.Change) error {
	own := 0
	t.quiet = true
	for _, effect := range effects {
		if effect.Table == t.ID {
			// A trigger that writes its own table again leaves rows there of which the order is not known.
			if own == len(run) || !t.isOutcome(&effect, run[own]) {
				return ErrUnforeseen
			}
			run[own].effects, own = append(run[own].effects, effect), own+1
			continue
		}
		// The first rows of a new table are screened on the main connection.
		unscreened := w.db.plan.Table(effect.Table).Screening == catalog.AwaitsWrites
		if overwrites := w.late && effect.Old != nil; len(run) > 1 || overwrites || unscreened {
			return ErrUnforeseen
		}
		run[0].effects, w.affected[effect.Table], t.quiet = append(run[0].effects, effect), true, false
	}
	if t.Captured && own < len(run) {
		return ErrUnforeseen
	}
	return nil
}

// isOutcome reports whether an effect is of the same kind as a write, and to the same row.
func (t *table) isOutcome(effect *change.Change, made *write) bool {
	sameKind := (effect.Old == nil) == (made.identity == nil) && (effect.New == nil) == (made.stored == nil)
	return sameKind && t.nameOf(rowOf(effect.Old, effect.New)) == t.nameOf(rowOf(made.identity, made.given))
}
