package store

import (
	"hash/maphash"
	"maps"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var spillTable = engine.ControlTable{
	Name: "sysremotescratch", Key: []string{"owner", "name"}, Temporary: true,
	Columns: []engine.ControlColumn{integer("owner"), blob("name"), blob("content")},
}

// spillBytes is about how many bytes a SpillMap keeps in memory.
const spillBytes = 4 << 20

// A SpillMap maps strings to strings while some work lasts. What does not fit in
// memory goes to a temporary table. It must not be used after a rollback.
type SpillMap struct {
	store  *Temp
	memory map[string]string
	size   int
	// owner marks its rows in the temporary table. It is 0 until it has any.
	owner int64
	// unwritten holds the rows on their way there, and spilled saves looking there for most names that were never put.
	unwritten     map[string]string
	unwrittenSize int
	spilled       Filter
}

// A SpillMap writes its rows in batches of about spillBatchBytes, and has a filter that suits spillFilterNames.
const (
	spillBatchBytes  = 256 << 10
	spillFilterNames = 1 << 20
)

var spillSeed = maphash.MakeSeed()

// Temp makes maps and lists that spill to a temporary table when they outgrow memory.
type Temp struct {
	conn
	// spilled numbers the maps that have spilled.
	spilled int64
}

// SpillMap returns an empty map.
func (s *Temp) SpillMap() *SpillMap { return &SpillMap{store: s, memory: map[string]string{}} }

// Empty reports whether nothing was put.
func (m *SpillMap) Empty() bool { return len(m.memory) == 0 }

// Put sets a name's content.
func (m *SpillMap) Put(name, content string) error {
	if old, there := m.memory[name]; there || m.size < spillBytes {
		if !there {
			m.size += len(name) + 64
		}
		m.memory[name], m.size = content, m.size+max(len(content)-len(old), 0)
		return nil
	}
	if m.owner == 0 {
		if err := m.store.db.CreateControl(spillTable); err != nil {
			return err
		}
		m.store.spilled++
		m.owner, m.unwritten, m.spilled = m.store.spilled, map[string]string{}, NewFilter(spillFilterNames)
	}
	m.spilled.Add(maphash.String(spillSeed, name))
	if m.unwritten[name], m.unwrittenSize = content, m.unwrittenSize+len(name)+len(content)+64; m.unwrittenSize < spillBatchBytes {
		return nil
	}
	rows := make([]change.Row, 0, len(m.unwritten))
	for _, name := range slices.Sorted(maps.Keys(m.unwritten)) {
		rows = append(rows, change.Row{change.Int(m.owner), change.BlobOf(name), change.BlobOf(m.unwritten[name])})
	}
	clear(m.unwritten)
	m.unwrittenSize = 0
	return m.store.put(spillTable, rows...)
}

// Get returns a name's content, or "".
func (m *SpillMap) Get(name string) (string, error) {
	if content, there := m.memory[name]; there || m.owner == 0 {
		return content, nil
	}
	if content, there := m.unwritten[name]; there || !m.spilled.MayHave(maphash.String(spillSeed, name)) {
		return content, nil
	}
	return m.store.bytes("SELECT content FROM sysremotescratch WHERE owner = ? AND name = ?", change.Int(m.owner), change.BlobOf(name))
}

// Count returns the number that is a name's content, or 0.
func (m *SpillMap) Count(name string) (int64, error) {
	text, err := m.Get(name)
	n, _ := strconv.ParseInt(text, 10, 64) // No content gives 0.
	return n, err
}

// AddCount adds to a name's number, and returns the sum.
func (m *SpillMap) AddCount(name string, step int64) (int64, error) {
	n, err := m.Count(name)
	if err != nil {
		return 0, err
	}
	return n + step, m.Put(name, strconv.FormatInt(n+step, 10))
}

// Clear empties it.
func (m *SpillMap) Clear() error {
	owner := m.owner
	*m = *m.store.SpillMap()
	if owner == 0 {
		return nil
	}
	// Emptying the table frees whole pages, while deleting millions of rows would keep the application waiting.
	owners, err := m.store.one("SELECT (SELECT min(owner) FROM sysremotescratch), (SELECT max(owner) FROM sysremotescratch)")
	if err != nil {
		return err
	}
	if owners[0].Int() == owner && owners[1].Int() == owner {
		return m.store.exec("DELETE FROM sysremotescratch")
	}
	return m.store.exec("DELETE FROM sysremotescratch WHERE owner = ?", change.Int(owner))
}

// A Spool is a list of rows of any length, which spills to disk.
type Spool struct {
	rows   *SpillMap
	length int64
}

// Spool returns an empty list.
func (s *Temp) Spool() *Spool { return &Spool{rows: s.SpillMap()} }

// Len returns how many rows were added, which is also the place of the next.
func (p *Spool) Len() int64 { return p.length }

// Add appends a row.
func (p *Spool) Add(row change.Row) error {
	p.length++
	return p.rows.Put(spoolName(p.length-1), row.Encode())
}

// Take removes the row at a place, and returns it.
func (p *Spool) Take(place int64) (change.Row, error) {
	row, err := p.At(place)
	if err != nil {
		return nil, err
	}
	return row, p.rows.Put(spoolName(place), "")
}

// At returns the row at a place, or nil if that was taken.
func (p *Spool) At(place int64) (change.Row, error) {
	encoded, err := p.rows.Get(spoolName(place))
	if err != nil {
		return nil, err
	}
	return change.DecodeRow(encoded)
}

// Drain calls each for every row in order, and empties the spool.
func (p *Spool) Drain(each func(change.Row) error) error {
	for i := range p.length {
		row, err := p.At(i)
		if row != nil && err == nil {
			err = each(row)
		}
		if err != nil {
			return err
		}
	}
	return p.Clear()
}

// Clear empties it.
func (p *Spool) Clear() error {
	p.length = 0
	return p.rows.Clear()
}

func spoolName(i int64) string { return strconv.FormatInt(i, 36) }
