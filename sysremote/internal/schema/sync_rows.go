package schema

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/diff"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

var errScanDone = errors.New("no further row can change the answer")

// findFillings gives a filling to each new NOT NULL column without a default, if all rows have one value in it.
// That is how Django, for one, adds a column: the default stays in the application.
func findFillings(rows engine.Rows, was, now *catalog.Table) error {
	values := map[int]change.Value{}
	for _, c := range now.Beyond(was) {
		at := now.Position(c.ID)
		unique := slices.ContainsFunc(now.Uniques, func(u catalog.Unique) bool { return slices.Equal(u.Columns, []int{at}) })
		if c.NotNull && c.Default == "" && !unique {
			values[at] = change.Value{}
		}
	}
	if len(values) == 0 {
		return nil
	}
	err := rows.Scan(func(row change.Row) error {
		for i, v := range values {
			if values[i] = row[i]; v.Present() && v != row[i] {
				delete(values, i)
			}
		}
		if len(values) == 0 {
			return errScanDone
		}
		return nil
	})
	for i, v := range values {
		if v.Present() {
			now.Columns[i].SetFilling(v)
		}
	}
	if errors.Is(err, errScanDone) {
		return nil
	}
	return err
}

// logDifferences logs, as one transaction, the net effect of the changes that were withheld and of a migration.
func (s *syncer) logDifferences() error {
	tx, differences := s.tx, diff.New(s.tx.Store)
	if err := tx.Captured.DrainWithheld(func(c change.Change) error { return s.addWithheld(differences, c) }); err != nil {
		return err
	}
	for _, id := range s.copied {
		if err := DiffWithCopy(tx, differences, int64(id), s.former.Describe(id), tx.Plan.Describe(id)); err != nil {
			return err
		}
	}
	if differences.Empty() {
		return nil
	}
	underFollows := false
	err := tx.Log("", func(log *route.LogWriter) error {
		return differences.Drain(func(c *change.Change) error {
			underFollows = underFollows || tx.Plan.Table(c.Table).InFollows()
			return log.Add(c)
		})
	})
	if err != nil || !underFollows {
		return err
	}
	// The record of which row follows which was rebuilt before these changes were routed, so their routing cannot be trusted.
	s.followersMoved = true
	return tx.Plan.RebuildFollowers()
}

// logFound logs the changes that digests have revealed.
func (s *syncer) logFound() error {
	if err := s.found.logAlone(); err != nil {
		return err
	}
	if !s.tx.Plan.AnyInFollows(s.found.tables) {
		return nil
	}
	s.followersMoved = true // As in logDifferences.
	return s.tx.Plan.RebuildFollowers()
}

func (s *syncer) addWithheld(differences *diff.Difference, c change.Change) error {
	was, now := s.former.Describe(c.Table), s.tx.Plan.Describe(c.Table)
	if !slices.Contains(s.withheld, now.ID) {
		s.withheld = append(s.withheld, now.ID)
	}
	switch unsure := slices.Contains(s.unsure, now.ID); {
	case !now.Captured, !now.Inherited && unsure:
	case s.schemaOnly && SameIdentity(was, now):
		return differences.Add(now, now.Lay(was, c.Old), now.Lay(was, c.New), c.Time)
	case !unsure:
		s.unsure = append(s.unsure, now.ID)
	}
	return nil
}

// DiffWithCopy adds the differences between a table and a stored copy of a former state of it.
// In the copy, a new column counts as having what a remote gives its rows when it adds the column.
func DiffWithCopy(tx *site.Tx, differences *diff.Difference, copyID int64, was, now *catalog.Table) error {
	rows, copied := tx.DB.Rows(now), tx.Store.TableCopies.Read(copyID, len(was.Columns))
	initial, err := initialValues(rows, was, now)
	if err != nil {
		return err
	}
	return differences.Compare(now, func() (change.Row, error) {
		row, err := copied()
		if err != nil {
			return nil, err
		}
		return now.Lay(was, row).With(initial), nil
	}, rows.Scan)
}

// initialValues returns what adding its new columns puts in a table's rows. A default is known only
// if some row has a value that is spelt like it, and is absent otherwise.
func initialValues(rows engine.Rows, was, now *catalog.Table) (change.Row, error) {
	initial := make(change.Row, len(now.Columns))
	var defaulted []int
	for _, c := range now.Beyond(was) {
		at := now.Position(c.ID)
		if v, filled := c.Filling(); filled {
			initial[at] = v
		} else if c.Default == "" {
			initial[at] = change.NullValue()
		} else {
			defaulted = append(defaulted, at)
		}
	}
	if defaulted == nil {
		return initial, nil
	}
	return initial, rows.Scan(func(row change.Row) error {
		for _, i := range defaulted {
			if !initial[i].Present() && row[i].String() == now.Columns[i].Default {
				initial[i] = row[i]
			}
		}
		return nil
	})
}
