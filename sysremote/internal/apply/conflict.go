package apply

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// conflictRules decides who wins where two sites have changed one row, and keeps what loses.
type conflictRules struct{ session *Session }

func (s *Session) conflicts() conflictRules { return conflictRules{s} }

// A resolution is a remote's update with its conflicts decided.
type resolution struct {
	// set holds the values to store.
	set                   change.Row
	localLost, remoteLost lostValues
	// sums holds, for each number that both sites changed alike, what it would be if both changes counted.
	sums change.Row
}

// addKeyConflict notes the columns of a key that both sites have changed. The remote's values win.
func (r *resolution) addKeyConflict(t *route.Table, asked *change.Change, stored change.Row) {
	for _, i := range t.Key {
		if r.set[i].Present() && stored[i] != r.set[i] && stored[i] != asked.Old[i] {
			r.localLost.add(len(stored), i, stored[i], remoteWins)
		}
	}
}

const remoteWins = "the remote's value wins"

// lostValues are one site's values that lost, and the rules by which they did.
type lostValues struct {
	values change.Row
	rules  []string
}

func (l *lostValues) add(width, column int, v change.Value, rule string) {
	if l.values == nil {
		l.values = make(change.Row, width)
	}
	if l.values[column] = v; !slices.Contains(l.rules, rule) {
		l.rules = append(l.rules, rule)
	}
}

// resolveUpdate decides each column that the remote changed. There is a conflict where this
// site no longer has the value that the remote changed it from.
func (x conflictRules) resolveUpdate(t *route.Table, c *change.Change, stored change.Row) (resolution, error) {
	r := resolution{set: slices.Clone(c.New)}
	for i, remote := range c.New {
		old, local := c.Old[i], stored[i]
		if !remote.Present() || old == local || retyped(t.Columns[i], old, local) || slices.Contains(t.Key, i) {
			continue
		}
		if method := catalog.MergeMethod(x.session.Plan.Catalog(), t.Table, t.Columns[i].ID); method != "" {
			r.set[i], _, _ = x.pickWinner(catalog.Rule{Method: method}, t, i, c, stored) // Comparing cannot fail.
			continue
		}
		if !old.Present() {
			r.set[i] = local
			r.remoteLost.add(len(stored), i, remote, "no trigger saw the remote's write, so the consolidated site's value wins")
			continue
		}
		rule := x.session.Plan.Catalog().Rule(t.ID, t.Columns[i].ID)
		if rule.Method == catalog.BySum {
			if total, ok := addDifference(t.Columns[i], local, old, remote); ok {
				r.set[i] = total
				continue
			}
		}
		if local == remote && x.mayBeTwoCounts(t, i) {
			if total, ok := addDifference(t.Columns[i], local, old, remote); ok && old.Kind() != change.Null {
				if r.sums == nil {
					r.sums = make(change.Row, len(stored))
				}
				r.sums[i] = total
			}
		}
		winner, why, err := x.pickWinner(rule, t, i, c, stored)
		if err != nil {
			return r, err
		}
		if r.set[i] = winner; winner != local {
			r.localLost.add(len(stored), i, local, why)
		}
		if winner != remote {
			r.remoteLost.add(len(stored), i, remote, why)
		}
	}
	return r, nil
}

// mayBeTwoCounts reports whether it is worth telling that both sites made the same change to a column. It is not
// for a flag or a reference, under a rule that somebody has chosen, or when a recovery may repeat changes.
func (x conflictRules) mayBeTwoCounts(t *route.Table, column int) bool {
	isReference := slices.ContainsFunc(t.References, func(r *route.Reference) bool { return slices.Contains(r.Columns, column) })
	hasRule := catalog.HasRule(x.session.Plan.Catalog(), t.ID, t.Columns[column].ID)
	isFlag := strings.HasPrefix(catalog.Fold(t.Columns[column].Type), "bool")
	return !isReference && !hasRule && !isFlag && !x.session.Recovery.InProgress()
}

// isSetNull reports whether ON DELETE SET NULL may have given a column its value.
func isSetNull(t *route.Table, column int, v change.Value) bool {
	return v.Kind() == change.Null && slices.ContainsFunc(t.References, func(r *route.Reference) bool {
		return r.Key.OnDelete == catalog.SetNull && slices.Contains(r.Columns, column)
	})
}

// pickWinner returns the value that a rule gives to a column in conflict, and the rule in words.
func (x conflictRules) pickWinner(
	rule catalog.Rule, t *route.Table, column int, c *change.Change, stored change.Row,
) (winner change.Value, why string, err error) {
	local, remote := stored[column], c.New[column]
	localWins := false
	switch rule.Method {
	case catalog.ByConsolidated:
		localWins, why = true, "the consolidated site's value wins"
	case catalog.ByLatest:
		var writtenAt int64
		writtenAt, err = x.session.Store.WriteTimes.Get(t.RowName(stored), t.Columns[column].ID)
		localWins, why = writtenAt > c.Time, "the later write wins"
	case catalog.ByMin:
		localWins, why = beats(t, column, local, remote, -1), "the smaller value wins"
	case catalog.ByMax:
		localWins, why = beats(t, column, local, remote, +1), "the greater value wins"
	case catalog.ByExpression:
		evaluate, err := t.Rows.Resolver(rule.Expression)
		if err == nil {
			winner, err = evaluate(c.Old[column], local, remote)
		}
		if err != nil {
			return winner, "", &holdError{reason: fmt.Sprintf("RESOLVE's expression %s fails: %v", rule.Expression, err)}
		}
		return winner, "the expression " + rule.Expression + " decides", nil
	case catalog.BySum:
		why = "SUM needs numbers, so the remote's value wins"
	default:
		why = remoteWins
		if localWins = isSetNull(t, column, remote); localWins {
			why = "a reference wins over a NULL, which ON DELETE SET NULL may have written"
		}
	}
	if localWins {
		return local, why, err
	}
	return remote, why, err
}

// beats reports whether a is smaller than b (sign -1) or greater (+1). As in SQL's MIN and MAX, NULL loses.
func beats(t *route.Table, column int, a, b change.Value, sign int) bool {
	if a.Kind() == change.Null || b.Kind() == change.Null {
		return b.Kind() == change.Null
	}
	return t.Rows.Compare(column, a, b)*sign > 0
}

// keepLosers keeps each site's values that lost, as the update that would bring them back.
func (x conflictRules) keepLosers(t *route.Table, r resolution, kept change.Row, remote string) error {
	keep := func(site string, lost lostValues) error {
		if lost.values == nil {
			return nil
		}
		rules := strings.Join(lost.rules, "; ")
		reason := fmt.Sprintf("%s changed a value that had also been changed at %s; %s", remote, x.session.siteName(), rules)
		undo := &change.Change{Op: change.Update, Old: t.Identity(kept), New: lost.values}
		return x.session.addException(store.Conflict, site, t, undo, kept, reason)
	}
	if err := keep(x.session.siteName(), r.localLost); err != nil {
		return err
	}
	if err := keep(remote, r.remoteLost); err != nil || r.sums == nil {
		return err
	}
	reason := fmt.Sprintf("%s and %s changed a number from the same value to the same value, and that has counted once; "+
		"if both should count, retry this and declare RESOLVE UPDATE ... BY SUM", remote, x.session.siteName())
	both := &change.Change{Op: change.Update, Old: t.Identity(kept), New: r.sums}
	return x.session.addException(store.Conflict, remote, t, both, kept, reason)
}

// localDeleteWins keeps a remote's update of a row that is no longer here.
func (x conflictRules) localDeleteWins(t *route.Table, update *change.Change, remote string) error {
	reason := remote + " updated a row that was deleted here; the delete wins"
	return x.session.addException(store.Conflict, remote, t, update, nil, reason)
}

// remoteDeleteWins keeps a row that was changed here, and that a remote has deleted.
func (x conflictRules) remoteDeleteWins(t *route.Table, stored change.Row, remote string) error {
	reason := remote + " deleted a row that was changed here; the delete wins"
	return x.session.addException(store.Conflict, x.session.siteName(), t, undoOf(t, stored, nil), nil, reason)
}
