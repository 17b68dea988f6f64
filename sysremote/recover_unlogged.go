package sysremote

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// noteUnlogged records which rows were written between a restore and this run, where the engine
// can tell. All others of an unsure table are the backup's, and may be older than a peer's.
func (m *mending) noteUnlogged() error {
	for _, d := range m.drifts {
		t := m.former.Table(d.Table.ID)
		if !slices.Contains(m.unsure, t.ID) {
			continue
		}
		if err := m.store.DropUnlogged(t.ID); err != nil {
			return err
		}
		if !d.Same() || len(t.Key) == 0 {
			continue
		}
		known, err := m.db.Capture().SinceRestore(t.Table, func(row change.Row) error {
			return m.store.AddUnlogged(t.ID, t.RowName(row))
		})
		if known {
			err = errors.Join(err, m.store.AddUnlogged(t.ID, ""))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
