package apply

import (
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// addException keeps a change that was held or has lost. site is where its values were written, and
// kept is the row that stands in their place, or nil. The change may have values of dropped columns.
func (s *Session) addException(kind, site string, t *route.Table, c *change.Change, kept change.Row, reason string) error {
	return s.keep(newException(s, kind, site, t, c, kept, reason))
}

func (s *Session) keep(e store.Exception) error {
	if e.Kind == store.Held {
		s.Held++
	}
	return s.Store.Exceptions.Add(e)
}

func newException(s *Session, kind, site string, t *route.Table, c *change.Change, kept change.Row, reason string) store.Exception {
	return store.Exception{
		Time: s.Now, Kind: kind, Site: site, Table: t.Name, TableID: t.ID, Op: c.Op, Reason: reason,
		Old: store.CellsOf(t.Wide, c.Old), New: store.CellsOf(t.Wide, c.New), Kept: store.CellsOf(t.Wide, kept),
	}
}

// undoOf returns the change that would bring back a row as it was. now is nil if the row is gone.
func undoOf(t *route.Table, was, now change.Row) *change.Change {
	if now == nil {
		return &change.Change{Op: change.Insert, New: was}
	}
	return &change.Change{Op: change.Update, Old: t.Identity(was), New: difference(was.With(now), was)}
}

// changeBackTo returns the change that would give a stored row, which may be nil, some values that it has lost.
func changeBackTo(t *route.Table, stored, lost change.Row) *change.Change {
	if stored == nil {
		return &change.Change{Op: change.Insert, New: lost}
	}
	return &change.Change{Op: change.Update, Old: t.Identity(stored), New: difference(stored, lost[:len(stored)])}
}

// changeOf returns an exception's change, laid out as its table is now, or says why it can no longer be made.
func (s *Session) changeOf(e *store.Exception) (*route.Table, *change.Change, error) {
	t := s.Plan.Table(e.TableID)
	if e.Op == change.Pass {
		return nil, nil, errors.New("it is SQL: run what is needed of it by hand, and discard it")
	}
	if t == nil || t.Unfit == catalog.Gone {
		return nil, nil, fmt.Errorf("its table %s is gone", e.Table)
	}
	var rows [2]change.Row
	for i, cells := range []store.Cells{e.Old, e.New} {
		if len(cells) == 0 {
			continue
		}
		var gone string
		if rows[i], gone = cells.Row(t.Table); gone != "" {
			return nil, nil, fmt.Errorf("its column %s is gone", gone)
		}
	}
	return t, &change.Change{Op: e.Op, Table: t.ID, Old: rows[0], New: rows[1], Time: s.Now.UnixMilli()}, nil
}

// eachRetriable calls each for a peer's changes to a table that are held here, and whose table and columns still exist.
func (s *Session) eachRetriable(peer string, id change.TableID, each func(*store.Exception) error) error {
	for next := int64(0); ; {
		e, err := s.Store.Exceptions.From(next)
		if e == nil {
			return err
		}
		if next = e.ID + 1; e.Site != peer || e.TableID != id || e.Kind != store.Held {
			continue
		}
		if _, _, gone := s.changeOf(e); gone == nil {
			if err := each(e); err != nil {
				return err
			}
		}
	}
}

func (s *Session) countUndone(t *route.Table) {
	if s.Undone == nil {
		s.Undone = map[string]int64{}
	}
	s.Undone[t.Name]++
}
