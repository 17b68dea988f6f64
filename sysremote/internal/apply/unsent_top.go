package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A Leftover is a write that a former top had logged for its standby, and that this had not applied when it was promoted.
type Leftover struct {
	*change.Change
	// Table is as the former top has it, and Place is in its log.
	Table *catalog.Table
	Place offsets.Offset
}

// EachLeftover calls each for those of one stream, at the former top. It reports false if a whole
// table was logged too, so that the writes do not explain all differences.
func EachLeftover(s *Session, stream store.Stream, after offsets.Offset, each func(Leftover) error) (complete bool, err error) {
	complete = true
	err = eachLogged(s, stream, after, func(c loggedChange) error {
		complete = complete && c.Op != change.BeginSweep
		// What that site had itself taken back from a remote, the remote brings back again.
		if !c.writesRow() || c.Flags&change.Recovered != 0 {
			return nil
		}
		return each(Leftover{Change: c.Change, Table: c.table.Table, Place: c.place})
	})
	return complete, err
}

// A LeftoverFilter finds out, at the promoted standby, what its remotes have brought back of the leftovers.
type LeftoverFilter struct {
	session *Session
	sources *sources
}

// NewLeftoverFilter needs no Log.
func NewLeftoverFilter(s *Session) *LeftoverFilter {
	return &LeftoverFilter{session: s, sources: newSources(s)}
}

// Beyond returns what the rows of some remotes do not tell of a leftover, given that they have had the log up to it. That may be nil.
func (f *LeftoverFilter) Beyond(l Leftover, remotes []string) (*change.Change, error) {
	t := f.session.Plan.Table(l.Table.ID)
	if t == nil || t.Unfit != "" || len(remotes) == 0 {
		return l.Change, nil
	}
	lacksTable := func(remote string) bool {
		v := f.session.Plan.Share(remote).View(t.ID)
		return v == nil || v.Target != nil || v.UploadOnly()
	}
	set, row := f.sources.setOf(t, slices.DeleteFunc(slices.Clone(remotes), lacksTable)), l.New
	if l.Old != nil {
		row = l.Old.With(l.New)
	}
	row = nullWhereAbsent(t.Lay(l.Table, row))
	covered, err := f.sources.cover(set, t, row)
	if err != nil {
		return nil, err
	}
	if covered == nil && l.Op == change.Insert && t.Keyed(row) {
		// The row may have moved into a share later on.
		if covered, err = f.coverStored(set, t, row); err != nil {
			return nil, err
		}
	}
	if covered == nil {
		return l.Change, nil
	}
	return uncovered(l, t, covered), nil
}

func (f *LeftoverFilter) coverStored(set sourceSet, t *route.Table, row change.Row) (coverage, error) {
	stored, _, err := t.Rows.Find(t.Identity(row))
	if stored == nil {
		return nil, err
	}
	return f.sources.cover(set, t, slices.Clone(stored))
}

// uncovered returns an update of the columns that a leftover writes and no remote has, or nil.
func uncovered(l Leftover, t *route.Table, covered coverage) *change.Change {
	rest := &change.Change{Op: change.Update, Table: l.Table.ID, Time: l.Time, Name: l.Name, Old: l.Old, New: slices.Clone(l.New)}
	if l.Op == change.Insert {
		rest.Old = slices.Clone(l.New)
	}
	for i, value := range l.New {
		if at := t.Position(l.Table.Columns[i].ID); at >= 0 && covered.has(at) {
			rest.New[i] = change.Value{}
		} else if l.Op == change.Insert && value.Present() {
			rest.Old[i] = change.NullValue()
		}
	}
	if !hasValues(rest.New) {
		return nil
	}
	return rest
}

func nullWhereAbsent(row change.Row) change.Row {
	for i, value := range row {
		if !value.Present() {
			row[i] = change.NullValue()
		}
	}
	return row
}
