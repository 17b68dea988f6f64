package store

import (
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/health"
)

var exceptionTable = engine.ControlTable{
	Name: "sysremoteexception", Key: []string{"id"}, Index: []string{"kind", "site", "id"}, Large: true,
	Columns: []engine.ControlColumn{
		integer("id"), text("time_found"), text("kind"), text("site"), text("table_name"), integer("table_id"), integer("operation"),
		text("reason"), blob("old_values"), blob("new_values"), blob("kept_values"),
	},
}

// The kinds of exception.
const (
	Held     = "held"
	Conflict = "conflict"
)

// An Exception is a change that was held, or a value that lost. Op, Old and New are
// the change that would bring it back.
type Exception struct {
	ID   int64
	Time time.Time
	Kind string
	// Site is where the value came from.
	Site           string
	Table          string
	TableID        change.TableID
	Op             change.Op
	Reason         string
	Old, New, Kept Cells
	// ByHand is set if nothing shows whether making the change would be right, so that it is never retried.
	// Late is set if it is from a late message, and so may yet come by another way.
	ByHand, Late bool
}

// The column operation holds these beside the Op, since the first format has no column for them.
const (
	byHandBit = 1 << (8 + iota)
	lateBit
)

func (e *Exception) operation() change.Value {
	n := int(e.Op)
	if e.ByHand {
		n |= byHandBit
	}
	if e.Late {
		n |= lateBit
	}
	return change.Int(n)
}

// Cells are the values present in a row, with their columns, so that they can be
// read whatever becomes of the table.
type Cells []Cell

// A Cell is one value of a row.
type Cell struct {
	Column change.ColumnID
	Name   string
	Value  change.Value
}

// CellsOf returns the cells of a row, which may be nil.
func CellsOf(t *catalog.Table, row change.Row) (cells Cells) {
	for i, v := range row {
		if v.Present() {
			cells = append(cells, Cell{Column: t.Columns[i].ID, Name: t.Columns[i].Name, Value: v})
		}
	}
	return cells
}

// Row lays the cells out as the table is now. If it lacks a column, gone names it.
func (cells Cells) Row(t *catalog.Table) (row change.Row, gone string) {
	row = make(change.Row, len(t.Columns))
	for _, cell := range cells {
		i := t.Position(cell.Column)
		if i < 0 {
			return nil, cell.Name
		}
		row[i] = cell.Value
	}
	return row, ""
}

func (cells Cells) value() change.Value {
	var row change.Row
	for _, cell := range cells {
		row = append(row, change.Int(cell.Column), change.String(cell.Name), cell.Value)
	}
	return change.BlobOf(row.Encode())
}

func readCells(v change.Value) (cells Cells, err error) {
	row, err := change.DecodeRow(v.Bytes())
	for ; len(row) >= 3; row = row[3:] {
		cells = append(cells, Cell{Column: change.ColumnID(row[0].Int()), Name: row[1].Bytes(), Value: row[2]})
	}
	return cells, err
}

// Exceptions stores the changes that were held and the values that lost a conflict.
type Exceptions struct{ conn }

// Add stores an exception under an id that was never used.
func (s Exceptions) Add(e Exception) error {
	if err := s.exec("UPDATE sysremotecounter SET exception = exception + 1"); err != nil {
		return err
	}
	return s.exec("INSERT INTO sysremoteexception VALUES((SELECT exception FROM sysremotecounter), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		timeValue(e.Time), change.String(e.Kind), change.String(e.Site), change.String(e.Table), change.Int(e.TableID),
		e.operation(), change.String(e.Reason), e.Old.value(), e.New.value(), e.Kept.value())
}

// From returns the first exception whose id is at least the given one, or nil.
func (s Exceptions) From(id int64) (*Exception, error) {
	r, err := s.first("SELECT * FROM sysremoteexception WHERE id >= ? ORDER BY id", change.Int(id))
	if r == nil {
		return nil, err
	}
	e := &Exception{
		ID: r[0].Int(), Time: readTime(r[1]), Kind: r[2].Bytes(), Site: r[3].Bytes(), Table: r[4].Bytes(),
		TableID: change.TableID(r[5].Int()), Op: change.Op(r[6].Int() % byHandBit), Reason: r[7].Bytes(),
		ByHand: r[6].Int()&byHandBit != 0, Late: r[6].Int()&lateBit != 0,
	}
	for i, cells := range []*Cells{&e.Old, &e.New, &e.Kept} {
		if *cells, err = readCells(r[8+i]); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// Has reports whether a table has an exception with that reason.
func (s Exceptions) Has(table change.TableID, reason string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteexception WHERE table_id = ? AND reason = ?", change.Int(table), change.String(reason))
}

// NextLate returns the first held one from a late message that can be retried, and whose id is at least the given one; or nil.
func (s Exceptions) NextLate(id int64) (*Exception, error) {
	r, err := s.first("SELECT id FROM sysremoteexception WHERE id >= ? AND kind = ? AND operation BETWEEN ? AND ? ORDER BY id",
		change.Int(id), change.String(Held), change.Int(lateBit), change.Int(lateBit+byHandBit-1))
	if r == nil {
		return nil, err
	}
	return s.From(r[0].Int())
}

// LastID returns the id that was given out last.
func (s Exceptions) LastID() (int64, error) {
	return s.number("SELECT exception FROM sysremotecounter")
}

// DropRange removes the exceptions after one id, up to another.
func (s Exceptions) DropRange(after, upTo int64) error {
	return s.exec("DELETE FROM sysremoteexception WHERE id > ? AND id <= ?", change.Int(after), change.Int(upTo))
}

// Drop removes an exception.
func (s Exceptions) Drop(id int64) error {
	return s.exec("DELETE FROM sysremoteexception WHERE id = ?", change.Int(id))
}

// Count returns the number of exceptions of a kind.
func (s Exceptions) Count(kind string) (int64, error) {
	return s.number("SELECT count(*) FROM sysremoteexception WHERE kind = ?", change.String(kind))
}

// A HeldCount is how many of one site's changes are held, and the id of the last.
type HeldCount struct{ Count, Newest int64 }

// HeldBySite counts the held changes, by the site that they came from.
func (s Exceptions) HeldBySite() (map[string]HeldCount, error) {
	all := map[string]HeldCount{}
	const query = "SELECT site, count(*), max(id) FROM sysremoteexception WHERE kind = ? GROUP BY site"
	return all, s.db.Query(query, []change.Value{change.String(Held)}, func(r change.Row) error {
		all[r[0].Bytes()] = HeldCount{Count: r[1].Int(), Newest: r[2].Int()}
		return nil
	})
}

// Counts sums up all exceptions.
func (s Exceptions) Counts() (counts health.Counts, err error) {
	err = s.db.Query("SELECT kind, count(*), max(id) FROM sysremoteexception GROUP BY kind", nil, func(r change.Row) error {
		if counts.Newest = max(counts.Newest, r[2].Int()); r[0].Bytes() == Held {
			counts.Held = r[1].Int()
		} else {
			counts.Conflicts = r[1].Int()
		}
		return nil
	})
	return counts, err
}

// Oldest returns the ids of at most n exceptions of a kind.
func (s Exceptions) Oldest(kind string, n int) (ids []int64, err error) {
	const query = "SELECT id FROM sysremoteexception WHERE kind = ? ORDER BY id"
	err = s.db.QueryPage(query, []change.Value{change.String(kind)}, engine.Page{Limit: n}, func(r change.Row) error {
		ids = append(ids, r[0].Int())
		return nil
	})
	return ids, err
}

// An ExceptionHead is what exceptions are picked by.
type ExceptionHead struct {
	ID          int64
	Time        time.Time
	Site, Table string
	TableID     change.TableID
	ByHand      bool
}

// Head returns the exception's.
func (e *Exception) Head() ExceptionHead {
	return ExceptionHead{ID: e.ID, Time: e.Time, Site: e.Site, Table: e.Table, TableID: e.TableID, ByHand: e.ByHand}
}

// EachHead visits that of every exception, oldest first.
func (s Exceptions) EachHead(visit func(ExceptionHead)) error {
	const query = "SELECT id, time_found, site, table_name, table_id, operation FROM sysremoteexception ORDER BY id"
	return s.db.Query(query, nil, func(r change.Row) error {
		visit(ExceptionHead{
			ID: r[0].Int(), Time: readTime(r[1]), Site: r[2].Bytes(), Table: r[3].Bytes(), TableID: change.TableID(r[4].Int()),
			ByHand: r[5].Int()&byHandBit != 0,
		})
		return nil
	})
}
