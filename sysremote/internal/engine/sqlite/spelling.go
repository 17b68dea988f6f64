package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/spelling"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A speller translates values where they enter and leave the engine. Inside, all are as they are stored.
type speller struct {
	db   *database
	keys spelling.Keys
}

// table returns nil if there is nothing to translate.
func (s *speller) table(t *catalog.Table) *spelling.Table {
	if s.keys.DB == nil {
		s.keys = spelling.Keys{DB: s.db, Holds: s.holds}
	}
	return s.keys.Table(t, s.db.capture.tables)
}

func (s *speller) holds(t *catalog.Table, values change.Row) (bool, error) {
	var terms []string
	for i, v := range values {
		if v.Present() {
			terms = append(terms, syntax.Column(t.Columns[i].Name)+" = ?")
		}
	}
	sql := "SELECT 1 FROM main." + syntax.Quote(t.Name) + " WHERE " + strings.Join(terms, " AND ") + " LIMIT 1"
	row, err := s.db.conn.First(sql, appendPresent(nil, values)...)
	// The query is refused if the table has been altered since the write.
	return row != nil, unlessRefused(asRefusal(err))
}

// loader returns what translates the changes that the application has made. now is a newer state of one of the captured tables, or nil.
func (s *speller) loader(now *catalog.Table) func(*change.Change) (*change.Change, error) {
	tables := map[change.TableID]*spelling.Table{}
	for _, t := range append(slices.Clip(s.db.capture.tables), now) {
		if spelt := s.table(t); spelt != nil {
			tables[t.ID] = spelt
		}
	}
	return func(c *change.Change) (*change.Change, error) {
		if len(tables) == 0 || tables[c.Table] == nil {
			return c, nil
		}
		return tables[c.Table].LoadWritten(c)
	}
}

// loading returns each for changes that are as they are stored.
func (s *speller) loading(now *catalog.Table, each func(*change.Change) error) func(*change.Change) error {
	load := s.loader(now)
	return func(c *change.Change) error {
		c, err := load(c)
		if err != nil {
			return err
		}
		return each(c)
	}
}

// reading is loading for [capture.Read].
func (s *speller) reading(each func(*change.Change) (bool, error)) func(*change.Change) (bool, error) {
	load := s.loader(nil)
	return func(c *change.Change) (bool, error) {
		c, err := load(c)
		if err != nil {
			return false, err
		}
		return each(c)
	}
}

// storeSome translates the first changes, and stops before one that the site cannot hold.
func storeSome(t *spelling.Table, changes []change.Change) (stored []change.Change, err error) {
	const most = 256
	for _, c := range changes[:min(len(changes), most)] {
		if c.Old, c.New, err = t.StoreUpdate(c.Old, c.New); err != nil {
			break
		}
		stored = append(stored, c)
	}
	if err = unlessRefused(err); err != nil {
		return nil, err
	}
	return stored, nil
}

func (db *database) Apply(table *catalog.Table, changes []change.Change) (done int, err error) {
	t := db.speller.table(table)
	if t == nil {
		return applyStored(db, table, changes)
	}
	for {
		stored, err := storeSome(t, changes[done:])
		if len(stored) == 0 {
			return done, err
		}
		n, err := applyStored(db, table, stored)
		if done += n; n < len(stored) || err != nil {
			return done, err
		}
	}
}

// storedFillings returns the altered tables with their new columns' fillings as they are stored.
func storedFillings(altered []engine.AlteredTable) []engine.AlteredTable {
	return lists.Map(altered, func(a engine.AlteredTable) engine.AlteredTable {
		if a.Now == nil || !slices.ContainsFunc(a.Now.Columns, func(c catalog.Column) bool { return a.Now.Spelling.Translates(c.Meaning) }) {
			return a
		}
		a.Now = new(*a.Now)
		a.Now.Columns = lists.Map(a.Now.Columns, func(c catalog.Column) catalog.Column {
			if v, filled := c.Filling(); filled && a.Now.Spelling.Translates(c.Meaning) {
				v, _ = spelling.Store(a.Now.Spelling, c.Meaning, v) // The rows that follow are held for such a value.
				c.SetFilling(v)
			}
			return c
		})
		return a
	})
}
