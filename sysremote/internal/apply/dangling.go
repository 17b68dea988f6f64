package apply

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// maxValuesToCheck is how many values of one foreign key are looked up one by one.
// Beyond it, going through the whole table is as quick.
const maxValuesToCheck = 500

// DanglingCheck finds the rows that applied changes have left referring to nothing.
// Foreign keys are not enforced on apply, because one bad row must not block the rest.
type DanglingCheck struct {
	checks []*foreignKeyCheck
}

// A foreignKeyCheck lists the values of one foreign key that may now dangle.
type foreignKeyCheck struct {
	reference  *route.Reference
	values     map[string]change.Row
	wholeTable bool
}

func (d *DanglingCheck) note(t *route.Table, c *change.Change) {
	if d == nil {
		return
	}
	for _, r := range t.References {
		if c.New != nil && changesAny(c, r.Columns) {
			d.checkLater(r, c.New, r.Columns)
		}
	}
	for _, r := range t.ReferredBy {
		if c.Op == change.Delete || c.Op == change.Update && changesAny(c, r.Targets) {
			d.checkLater(r, c.Old, r.Targets)
		}
	}
}

func changesAny(c *change.Change, columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool { return c.New[i].Present() && (c.Old == nil || c.Old[i] != c.New[i]) })
}

// checkLater notes the value that a row has in some columns, which are one end of a foreign key.
func (d *DanglingCheck) checkLater(r *route.Reference, row change.Row, columns []int) {
	if r.Key.Partial {
		return
	}
	i := slices.IndexFunc(d.checks, func(check *foreignKeyCheck) bool { return sameKey(check.reference, r) })
	if i < 0 {
		i, d.checks = len(d.checks), append(d.checks, &foreignKeyCheck{reference: r, values: map[string]change.Row{}})
	}
	check := d.checks[i]
	if check.wholeTable {
		return
	}
	value := make(change.Row, len(columns))
	for i, column := range columns {
		value[slices.Index(r.Key.Columns, r.Columns[i])] = row[column]
	}
	check.values[value.Encode()] = value
	check.wholeTable = !value.Whole() || len(check.values) > maxValuesToCheck
}

// sameKey recognizes a foreign key across plans, since a transaction that is run again has a new plan.
func sameKey(a, b *route.Reference) bool {
	return a == b || a.From.ID == b.From.ID && a.To.ID == b.To.ID && slices.Equal(a.Key.Columns, b.Key.Columns)
}

// UsePlan has Report read through the tables of a plan, as is needed once changes were made on other connections.
func (d *DanglingCheck) UsePlan(plan *route.Plan) {
	d.checks = slices.DeleteFunc(d.checks, func(check *foreignKeyCheck) bool {
		from := plan.Table(check.reference.From.ID)
		if from == nil {
			return true
		}
		at := slices.IndexFunc(from.References, func(r *route.Reference) bool { return sameKey(check.reference, r) })
		if at >= 0 {
			check.reference = from.References[at]
		}
		return at < 0
	})
}

// Report returns a sentence for each foreign key that has dangling rows, except those that skip picks, and starts afresh.
func (d *DanglingCheck) Report(skip func(from, to change.TableID) bool) (sentences []string, err error) {
	checks := d.checks
	d.checks = nil
	for _, check := range checks {
		from, to := check.reference.From, check.reference.To
		if skip(from.ID, to.ID) {
			continue
		}
		var among []change.Row
		if !check.wholeTable {
			among = slices.Collect(maps.Values(check.values))
		}
		n, err := from.Rows.Orphans(check.reference.Key, among)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			sentence := fmt.Sprintf("Table %s has dangling rows (%d) that refer to no row of %s.", from.Name, n, to.Name)
			sentences = append(sentences, sentence)
		}
	}
	return sentences, nil
}
