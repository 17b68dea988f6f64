package postgres

import (
	"cmp"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A column that was altered has kept its meaning if the server has not rewritten the rows, or if the sample shows that
// every value is as it was. In all other cases it counts as converted, with one exception: a wider integer in a key
// or a foreign key is taken for a plain cast if the table is larger than its sample, and all of that is as it was.
// An id has no unit to be converted, and to hold for it would hold every change to the table.

// findConverted gives each drift the columns whose values may now mean something else.
func (s samples) findConverted(drifts []engine.Drift, histories map[string]*tableHistory) error {
	for i := range drifts {
		d := &drifts[i]
		if h := histories[d.Table.Name]; h != nil && d.Now != nil && d.Now.Unfit == "" && !d.Table.Inherited {
			if err := s.judge(d, h); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s samples) judge(d *engine.Drift, h *tableHistory) error {
	var altered, replaced []catalog.Column
	for _, c := range d.Table.Columns {
		at, logged := d.Now.Position(c.ID), named(h.was.Columns, c.Name)
		if at < 0 || logged < 0 || c.Computed {
			continue
		}
		// A table that was made anew has no column left, and only their types tell of a conversion.
		switch survivor, survives := h.survivor(h.was.Columns[logged]); {
		case !survives && (len(h.now.Columns) > 0 || c.Type != d.Now.Columns[at].Type):
			replaced = append(replaced, c)
		case survives && survivor != h.was.Columns[logged]:
			altered = append(altered, c)
		}
	}
	if altered == nil && replaced == nil {
		return nil
	}
	was, err := s.followed(d.Table)
	if err != nil {
		return err
	}
	if rewritten, err := s.rewritten(d, was); err != nil {
		return err
	} else if !rewritten {
		altered = nil
	}
	for _, c := range slices.Concat(altered, replaced) {
		if kept, err := s.kept(d, was, c); err != nil {
			return err
		} else if !kept {
			d.Converted = append(d.Converted, c.ID)
			d.Doubt = cmp.Or(d.Doubt, "its column "+d.Now.Columns[d.Now.Position(c.ID)].Name+" may have been converted")
		}
	}
	return nil
}

// followed returns a table's sample with the writes that this transaction has read from the server's log, or nil.
func (s samples) followed(t *catalog.Table) (*sample, error) {
	if found := s.db.capture.followed[t.ID]; found != nil {
		return found, nil
	}
	return s.stored(t)
}

// rewritten reports whether ALTER TABLE may have rewritten the rows. VACUUM FULL and CLUSTER leave their xmin.
func (s samples) rewritten(d *engine.Drift, was *sample) (bool, error) {
	if was == nil {
		return d.Doubt != "", nil
	}
	now, _, err := s.versions(d.Now)
	if err != nil || now.files == was.files || was.writer == "" {
		return now.files != was.files, err
	}
	found := ""
	_, err = s.tryReading(func() (err error) {
		found, err = s.db.main.value("SELECT 1 FROM "+layoutOf(d.Now).name+" WHERE xmin = $1::xid LIMIT 1", was.writer)
		return err
	})
	return found == "", err
}

// kept reports whether a sample shows that a column has the values that it had.
func (s samples) kept(d *engine.Drift, was *sample, c catalog.Column) (bool, error) {
	if was == nil || was.values[c.ID] == nil || was.values[c.ID].telling <= 0 {
		return false, nil
	}
	// A witness hashes the key's columns in the key's own order.
	positions := mapped(witnessedKey(d.Table), func(at int) int { return d.Now.Position(d.Table.Columns[at].ID) })
	positions = append(positions, d.Now.Position(c.ID))
	if slices.Contains(positions, -1) || !was.whole && !isWidenedID(d, c) {
		return false, nil
	}
	missing, unknown := columnSample{counts: maps.Clone(was.values[c.ID].counts)}, false
	key := make([]int, len(positions)-1)
	for i := range key {
		key[i] = i
	}
	read, err := s.scan(d.Now, positions, func(texts [][]byte) (more bool) {
		if w, ok := witnessOf(texts, key, len(key)); !ok || !missing.remove(w) {
			unknown = true
		}
		return was.whole && !unknown || !was.whole && len(missing.counts) > 0
	})
	return read && len(missing.counts) == 0 && (!was.whole || !unknown), err
}

// isWidenedID reports whether a column is in the table's key or in a foreign key, and has become a wider integer.
func isWidenedID(d *engine.Drift, c catalog.Column) bool {
	at := d.Table.Position(c.ID)
	refers := slices.ContainsFunc(d.Table.ForeignKeys, func(k catalog.ForeignKey) bool { return slices.Contains(k.Columns, at) })
	from, to := slices.Index(integerTypes, c.Type), slices.Index(integerTypes, d.Now.Columns[d.Now.Position(c.ID)].Type)
	return (refers || slices.Contains(d.Table.Key, at)) && 0 <= from && from < to
}

// scan passes the texts of some columns of each row to a function for as long as that asks for more.
func (s samples) scan(t *catalog.Table, positions []int, each func([][]byte) (more bool)) (read bool, err error) {
	const cursor = ourName + "_sample"
	l := layoutOf(t)
	return s.tryReading(func() error {
		texts := textsSQL(mapped(positions, func(at int) string { return l.names[at] }))
		if err := s.db.main.exec("DECLARE " + cursor + " NO SCROLL CURSOR FOR SELECT " + texts + " FROM " + l.name + " t"); err != nil {
			return err
		}
		for {
			rows, err := s.db.main.unprepared("FETCH 2048 FROM " + cursor)
			if err != nil || len(rows) == 0 || slices.ContainsFunc(rows, func(row [][]byte) bool { return !each(row) }) {
				return err
			}
		}
	})
}

// startFollowing gives the tables whose columns have changed their samples, for a stream to keep in step.
func (s samples) startFollowing(tables map[uint32]*capturedTable) (err error) {
	s.db.capture.followed = map[change.TableID]*sample{}
	for _, t := range tables {
		if shifted, touched, _ := t.changes(); (shifted || touched) && !t.Inherited {
			if t.sample, err = s.stored(t.Table); err != nil {
				return err
			}
			s.db.capture.followed[t.ID] = t.sample
		}
	}
	return nil
}
