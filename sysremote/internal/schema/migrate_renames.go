package schema

import (
	"cmp"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// A columnSum sums up the values of one column, in any order.
type columnSum struct {
	sum, first uint64
	// varied is set if they are not all the same. Only then does an equal sum prove anything.
	varied bool
}

// A renameFinder finds the renames that a rebuild in the same migration has left no trace of.
// A new column is an old one if it holds exactly its values, and a new table if all its columns do.
type renameFinder struct {
	tx   *site.ControlTx
	seed maphash.Seed
	// unknown holds the tables that the catalog does not have.
	unknown []*catalog.Table
}

func findRenames(tx *site.ControlTx, drifts []engine.Drift, described []*catalog.Table) error {
	r := &renameFinder{tx: tx, seed: maphash.MakeSeed()}
	r.unknown = slices.DeleteFunc(slices.Clone(described), func(t *catalog.Table) bool {
		known := tx.Catalog().Table(t.Name)
		traced := slices.ContainsFunc(drifts, func(d engine.Drift) bool { return d.Now != nil && d.Now.Name == t.Name })
		return known != nil && known.Unfit != catalog.Gone || t.Unfit != "" || traced
	})
	for i := range drifts {
		var err error
		switch d := &drifts[i]; {
		case d.Now == nil && len(r.unknown) > 0:
			err = r.findTable(d)
		case d.Now != nil && len(d.Now.Beyond(d.Table)) > 0 && len(d.Table.Beyond(d.Now)) > 0:
			err = r.findColumns(d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *renameFinder) add(sums []columnSum, row change.Row) {
	var encoded []byte
	for i, v := range row {
		encoded = v.Append(encoded[:0])
		c, hash := &sums[i], maphash.Bytes(r.seed, encoded)
		c.first = cmp.Or(c.first, hash)
		c.sum, c.varied = c.sum+hash, c.varied || hash != c.first
	}
}

// before sums the copy that was taken of a table when the migration began.
func (r *renameFinder) before(t *catalog.Table) ([]columnSum, error) {
	sums := make([]columnSum, len(t.Columns))
	for next := r.tx.Store.TableCopies.Read(int64(t.ID), len(t.Columns)); ; {
		row, err := next()
		if errors.Is(err, io.EOF) {
			return sums, nil
		} else if err != nil {
			return nil, err
		}
		r.add(sums, row)
	}
}

func (r *renameFinder) after(t *catalog.Table) ([]columnSum, error) {
	sums := make([]columnSum, len(t.Columns))
	return sums, r.tx.DB.Rows(t).Scan(func(row change.Row) error {
		r.add(sums, row)
		return nil
	})
}

// only returns the one position below n at which a condition holds, or -1.
func only(n int, holds func(int) bool) int {
	found := -1
	for i := range n {
		if holds(i) && found >= 0 {
			return -1
		} else if holds(i) {
			found = i
		}
	}
	return found
}

func (r *renameFinder) findColumns(d *engine.Drift) error {
	before, err := r.before(d.Table)
	if err != nil {
		return err
	}
	after, err := r.after(d.Now)
	if err != nil {
		return err
	}
	traced := *d.Now
	traced.Columns = slices.Clone(d.Now.Columns)
	same := func(old, now int) bool {
		unmatched := traced.Position(d.Table.Columns[old].ID) < 0 && traced.Columns[now].ID == 0
		return unmatched && before[old].varied && before[old].sum == after[now].sum
	}
	for old, c := range d.Table.Columns {
		now := only(len(after), func(now int) bool { return same(old, now) })
		if now >= 0 && only(len(before), func(old int) bool { return same(old, now) }) == old {
			d.Now.Columns[now].ID = c.ID
		}
	}
	return nil
}

func (r *renameFinder) findTable(d *engine.Drift) error {
	before, err := r.before(d.Table)
	if err != nil || !slices.ContainsFunc(before, func(c columnSum) bool { return c.varied }) {
		return err
	}
	for i, t := range r.unknown {
		if slices.ContainsFunc(d.Table.Columns, func(c catalog.Column) bool { return t.Column(c.Name) < 0 }) {
			continue
		}
		after, err := r.after(t)
		if err != nil {
			return err
		}
		differs := func(c catalog.Column) bool { return before[d.Table.Column(c.Name)].sum != after[t.Column(c.Name)].sum }
		if !slices.ContainsFunc(d.Table.Columns, differs) {
			now := *t
			now.Columns = slices.Clone(t.Columns)
			engine.Trace(d.Table, &now, nil)
			d.Now, d.Doubt, r.unknown = &now, rebuilt, slices.Delete(r.unknown, i, i+1)
			return nil
		}
	}
	return nil
}
