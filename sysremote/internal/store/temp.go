package store

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var scratchTable = engine.ControlTable{
	Name: "sysremotescratch", Key: []string{"owner", "name"}, Temporary: true,
	Columns: []engine.ControlColumn{integer("owner"), blob("name"), blob("content")},
}

// scratchMemory is about how many bytes a Scratch keeps in memory.
const scratchMemory = 4 << 20

// A Scratch maps strings to strings while some work lasts. What does not fit in
// memory goes to a temporary table. It must not be used after a rollback.
type Scratch struct {
	store  *Temp
	memory map[string]string
	size   int
	// owner marks its rows in the temporary table. It is 0 until it has any.
	owner int64
}

// Temp makes maps and lists that spill to a temporary table when they outgrow memory.
type Temp struct {
	conn
	// scratches numbers the maps that have spilled.
	scratches int64
}

// Scratch returns an empty map.
func (s *Temp) Scratch() *Scratch { return &Scratch{store: s, memory: map[string]string{}} }

// Empty reports whether nothing was put.
func (m *Scratch) Empty() bool { return len(m.memory) == 0 }

// Put sets a name's content.
func (m *Scratch) Put(name, content string) error {
	if old, there := m.memory[name]; there || m.size < scratchMemory {
		if !there {
			m.size += len(name) + 64
		}
		m.memory[name], m.size = content, m.size+max(len(content)-len(old), 0)
		return nil
	}
	if m.owner == 0 {
		if err := m.store.db.CreateControl(scratchTable); err != nil {
			return err
		}
		m.store.scratches++
		m.owner = m.store.scratches
	}
	return m.store.put(scratchTable, change.Row{change.Int(m.owner), change.BlobOf(name), change.BlobOf(content)})
}

// Get returns a name's content, or "".
func (m *Scratch) Get(name string) (string, error) {
	if content, there := m.memory[name]; there || m.owner == 0 {
		return content, nil
	}
	return m.store.bytes("SELECT content FROM sysremotescratch WHERE owner = ? AND name = ?", change.Int(m.owner), change.BlobOf(name))
}

// Count returns the number that is a name's content, or 0.
func (m *Scratch) Count(name string) (int64, error) {
	text, err := m.Get(name)
	n, _ := strconv.ParseInt(text, 10, 64) // No content gives 0.
	return n, err
}

// AddCount adds to a name's number, and returns the sum.
func (m *Scratch) AddCount(name string, step int64) (int64, error) {
	n, err := m.Count(name)
	if err != nil {
		return 0, err
	}
	return n + step, m.Put(name, strconv.FormatInt(n+step, 10))
}

// Clear empties it.
func (m *Scratch) Clear() error {
	owner := m.owner
	*m = *m.store.Scratch()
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
	scratch *Scratch
	length  int64
}

// Spool returns an empty list.
func (s *Temp) Spool() *Spool { return &Spool{scratch: s.Scratch()} }

// Len returns how many rows were added, which is also the place of the next.
func (p *Spool) Len() int64 { return p.length }

// Add appends a row.
func (p *Spool) Add(row change.Row) error {
	p.length++
	return p.scratch.Put(spoolName(p.length-1), row.Encode())
}

// Take removes the row at a place, and returns it.
func (p *Spool) Take(place int64) (change.Row, error) {
	row, err := p.at(place)
	if err != nil {
		return nil, err
	}
	return row, p.scratch.Put(spoolName(place), "")
}

func (p *Spool) at(place int64) (change.Row, error) {
	encoded, err := p.scratch.Get(spoolName(place))
	if err != nil {
		return nil, err
	}
	return change.DecodeRow(encoded)
}

// Drain calls each for every row in order, and empties the spool.
func (p *Spool) Drain(each func(change.Row) error) error {
	for i := range p.length {
		row, err := p.at(i)
		if row != nil && err == nil {
			err = each(row)
		}
		if err != nil {
			return err
		}
	}
	p.length = 0
	return p.scratch.Clear()
}

func spoolName(i int64) string { return strconv.FormatInt(i, 36) }
