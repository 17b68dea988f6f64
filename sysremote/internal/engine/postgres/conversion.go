package postgres

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// searchedRows is how far the sampled rows are looked for, since others may have come before them.
const searchedRows = 16 * sampledRows

// findConverted gives each drift the columns whose values now mean something else.
func (s *samples) findConverted(drifts []engine.Drift, histories map[string]*tableHistory) error {
	stored, err := s.stored()
	for i := 0; err == nil && i < len(drifts); i++ {
		d := &drifts[i]
		if l := histories[d.Table.Name]; l != nil && d.Now != nil && d.Now.Unfit == "" && !d.Table.Inherited {
			err = s.judge(d, l, cmp.Or(stored[d.Table.ID], new(sample)))
		}
	}
	return err
}

func (s *samples) judge(d *engine.Drift, l *tableHistory, was *sample) error {
	var suspects []catalog.Column
	for _, c := range d.Table.Columns {
		at, logged := d.Now.Position(c.ID), named(l.was.Columns, c.Name)
		if at < 0 || logged < 0 || c.Computed {
			continue
		}
		// A table that was made anew has no column left, and only their types tell of a conversion.
		survivor, _ := l.survivor(l.was.Columns[logged])
		if c.Type != d.Now.Columns[at].Type || len(l.now.Columns) > 0 && survivor != l.was.Columns[logged] {
			suspects = append(suspects, c)
		}
	}
	if suspects == nil {
		return nil
	}
	now, err := s.versions(d.Now)
	if err == nil {
		now.rows, err = s.firstRows(d.Now, searchedRows)
	}
	for _, c := range suspects {
		_, survives := l.survivor(l.was.Columns[named(l.was.Columns, c.Name)])
		if survives && now.files == was.files {
			continue
		}
		after := d.Now.Columns[d.Now.Position(c.ID)]
		kept, changed := was.compare(now, d.Table, c.ID)
		// The application may have written a few of the rows since. Where none tells, only a type that has grown is trusted.
		if 3*changed > kept || kept == 0 && (!survives || !values.Widens(c.Type, after.Type)) {
			d.Converted = append(d.Converted, c.ID)
			d.Doubt = cmp.Or(d.Doubt, "its column "+after.Name+" was converted")
		}
	}
	return err
}

// compare counts the sampled rows that still have their value in a column, and those that have another.
func (s *sample) compare(now sample, t *catalog.Table, column change.ColumnID) (kept, changed int) {
	key := slices.DeleteFunc(t.IDs(t.Key), func(id change.ColumnID) bool { return id == column })
	for _, before := range s.rows {
		hash, tells := before[column]
		sameRow := func(after sampledRow) bool {
			return !slices.ContainsFunc(key, func(id change.ColumnID) bool { return before[id] != after[id] })
		}
		switch {
		case !tells:
		case slices.ContainsFunc(now.rows, func(after sampledRow) bool { return sameRow(after) && after[column] == hash }):
			kept++
		case slices.ContainsFunc(now.rows, sameRow):
			changed++
		}
	}
	return kept, changed
}
