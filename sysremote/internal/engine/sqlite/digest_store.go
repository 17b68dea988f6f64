package sqlite

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"sort"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
)

// The digest table has a row for each page, and one for each table's shape. Those of tables that it lacks are not kept.
const (
	digestTable = dbschema.Prefix + "digest"
	// shapeKey stands for the first key in a shape's row.
	shapeKey = "\x00"
	// maxCachedBytes is about how much memory the pages may take.
	maxCachedBytes = 6 << 20
	// A table of up to smallTablePages keeps the hashes of all rows, however small those are.
	smallTablePages = 64
)

var digestObjects = []string{
	"CREATE TABLE IF NOT EXISTS main." + digestTable +
		" (id INTEGER PRIMARY KEY, table_id INTEGER, first BLOB, suspect INTEGER, content BLOB)",
	"CREATE UNIQUE INDEX IF NOT EXISTS main." + digestTable + "_first ON " + digestTable + " (table_id, first)",
	"CREATE INDEX IF NOT EXISTS main." + digestTable + "_suspect ON " + digestTable + " (table_id, first) WHERE suspect",
}

// digests holds what one transaction has read of the digest table.
type digests struct {
	db *database
	// tables has nil for a table that is known to have no digest.
	tables map[change.TableID]*tableDigest
	dirty  []*page
	bytes  int
	// unstored is set while pages change only in memory, in a transaction that does not write.
	unstored bool
	// epoch changes whenever tables is emptied.
	epoch int
	// pageMemory holds the table's own pages while a batch of its rows is written.
	pageMemory []byte
}

// A tableDigest is the digest of one table.
type tableDigest struct {
	all   *digests
	id    change.TableID
	shape digest.Shape
	// pages are those in memory, in order, and recent is the last one used.
	pages  []*page
	recent *page
}

// A page is one in memory.
type page struct {
	digest.Page
	table *tableDigest
	dirty bool
	// verified is set once it is known to agree with the table.
	verified bool
}

func (d *digests) stored() (bool, error) {
	ps, err := d.db.loadSchema()
	return err == nil && ps.Find(digestTable) != nil, err
}

// of returns a table's digest, or nil.
func (d *digests) of(id change.TableID) (*tableDigest, error) {
	if t, known := d.tables[id]; known {
		return t, nil
	}
	if there, err := d.stored(); !there {
		return nil, err
	}
	content, err := d.db.conn.Value("SELECT content FROM main."+digestTable+" WHERE table_id = ? AND first = ?",
		change.Int(id), change.BlobOf(shapeKey))
	if err != nil {
		return nil, err
	}
	t := &tableDigest{all: d, id: id}
	if json.Unmarshal([]byte(content.Bytes()), &t.shape) != nil {
		t = nil
	}
	d.remember(id, t)
	return t, nil
}

func (d *digests) remember(id change.TableID, t *tableDigest) {
	if d.tables == nil {
		d.tables = map[change.TableID]*tableDigest{}
	}
	d.tables[id] = t
}

// create starts the digest of an empty table, in place of any other.
func (d *digests) create(id change.TableID, shape digest.Shape) (*tableDigest, error) {
	encoded, err := json.Marshal(shape)
	if err == nil {
		err = d.drop(id)
	}
	if err != nil {
		return nil, err
	}
	t := &tableDigest{all: d, id: id, shape: shape}
	d.remember(id, t)
	return t, t.put(shapeKey, false, encoded)
}

func (d *digests) drop(id change.TableID) error {
	if there, err := d.stored(); !there {
		return err
	}
	d.dirty = slices.DeleteFunc(d.dirty, func(p *page) bool { return p.table.id == id })
	d.remember(id, nil)
	d.epoch++
	_, err := d.db.conn.Exec("DELETE FROM main."+digestTable+" WHERE table_id = ?", change.Int(id))
	return err
}

// flush stores the pages that have changed.
func (d *digests) flush() error {
	if d.unstored {
		return nil
	}
	small := map[*tableDigest]bool{}
	for _, p := range d.dirty {
		t := p.table
		if _, known := small[t]; !known {
			stored, err := d.db.conn.Int("SELECT count(*) FROM (SELECT 1 FROM main."+digestTable+" WHERE table_id = ? LIMIT ?)",
				change.Int(t.id), change.Int(smallTablePages+1))
			if small[t] = max(int(stored), len(t.pages)) <= smallTablePages; err != nil {
				return err
			}
		}
		// The audit cuts an overgrown page into several.
		p.Suspect = p.Suspect || p.Overgrown()
		// New rows mostly go to the last page, and a few rows say little of their size.
		if err := t.put(p.First, p.Suspect, p.Encode(small[t] || p.End == "")); err != nil {
			return err
		}
		p.dirty = false
	}
	d.dirty = d.dirty[:0]
	return nil
}

// release is flush, and then frees the pages. An empty page is removed, which adds its range to the one before.
func (d *digests) release() error {
	for _, t := range d.tables {
		for i := 0; t != nil && i < len(t.pages); i++ {
			if p := t.pages[i]; p.dirty && p.Empty() && p.First > digest.Lowest {
				_, err := d.db.conn.Exec("DELETE FROM main."+digestTable+" WHERE table_id = ? AND first = ?",
					change.Int(t.id), change.BlobOf(p.First))
				if p.dirty = false; err != nil {
					return err
				}
			}
		}
	}
	d.dirty = slices.DeleteFunc(d.dirty, func(p *page) bool { return !p.dirty })
	if err := d.flush(); err != nil {
		return err
	}
	for _, t := range d.tables {
		if t != nil {
			t.pages, t.recent = nil, nil
		}
	}
	d.bytes = 0
	return nil
}

// trim releases the pages if they take too much memory. No page may be in use.
func (d *digests) trim() error {
	if d.bytes < maxCachedBytes {
		return nil
	} else if !d.unstored {
		return d.release()
	}
	for _, t := range d.tables {
		if t != nil {
			t.pages, t.recent = slices.DeleteFunc(t.pages, func(p *page) bool { return !p.dirty }), nil
		}
	}
	d.bytes = 0
	return nil
}

// discard forgets all that is in memory, since the transaction has ended or was rolled back in part.
func (d *digests) discard() {
	d.tables, d.dirty, d.bytes, d.unstored = nil, nil, 0, false
	d.epoch++
}

func (t *tableDigest) put(first string, suspect bool, content []byte) error {
	_, err := t.all.db.conn.Exec("INSERT INTO main."+digestTable+" (table_id, first, suspect, content) VALUES (?, ?, ?, ?) "+
		"ON CONFLICT (table_id, first) DO UPDATE SET suspect = excluded.suspect, content = excluded.content",
		change.Int(t.id), change.BlobOf(first), change.Bool(suspect), change.Borrow(content))
	return err
}

// pageFor returns the page that covers a sort key.
func (t *tableDigest) pageFor(key []byte) (*page, error) {
	if t.recent != nil && t.recent.Covers(key) {
		return t.recent, nil
	}
	at := sort.Search(len(t.pages), func(i int) bool { return t.pages[i].First > string(key) })
	if at > 0 && t.pages[at-1].Covers(key) {
		t.recent = t.pages[at-1]
		return t.recent, nil
	}
	p, err := t.load(key)
	if err == nil {
		t.pages, t.recent = slices.Insert(t.pages, at, p), p
	}
	return p, err
}

// load reads a page. The first page of a table, and the one for unkeyed rows, are stored only once they have had a row.
func (t *tableDigest) load(key []byte) (*page, error) {
	const ofTable = " FROM main." + digestTable + " WHERE table_id = ?1 AND "
	p := t.newPage(digest.Lowest, "")
	if string(key) == digest.Unkeyed {
		p = t.newPage(digest.Unkeyed, digest.Lowest)
	}
	args := []change.Value{change.Int(t.id), change.Bytes(key), change.BlobOf(p.First)}
	row, err := t.all.db.conn.First("SELECT first, suspect, content"+ofTable+"first BETWEEN ?3 AND ?2 ORDER BY first DESC LIMIT 1", args...)
	if err == nil && p.End == "" {
		var end change.Value
		end, err = t.all.db.conn.Value("SELECT min(first)"+ofTable+"first > ?2", args[:2]...)
		p.End = end.Bytes()
	}
	if err != nil || row == nil {
		return p, err
	}
	p.First, p.Suspect = row[0].Bytes(), row[1].Int() != 0
	if err := p.Decode([]byte(row[2].Bytes()), len(t.shape.Columns)); err != nil {
		// With sums that no rows can have, the next audit has the table compared with each peer.
		p.Page = digest.Page{First: p.First, End: p.End, Last: []byte{0xff}, Sums: digest.Sums{Count: math.MinInt32}, Suspect: true}
	}
	t.all.bytes += p.Memory()
	return p, nil
}

func (t *tableDigest) newPage(first, end string) *page {
	p := &page{Page: digest.Page{First: first, End: end}, table: t}
	if !t.shape.Counted && first != digest.Unkeyed {
		p.Detail = digest.KeysAndHashes
	}
	t.all.bytes += p.Memory()
	return p
}

func (p *page) touch() {
	if !p.dirty {
		p.dirty, p.table.all.dirty = true, append(p.table.all.dirty, p)
	}
}

func (p *page) suspect() {
	p.Suspect = true
	p.touch()
}

// insert adds a row, on a page of its own if the one before is full.
func (t *tableDigest) insert(r *digest.Row) error {
	p, err := t.pageFor(r.Key)
	if err != nil {
		return err
	}
	if p.FullBefore(r) {
		next := t.newPage(t.shape.Separator(max(string(p.Last), p.First), string(r.Key), t.all.db.conn.Encoding()), p.End)
		at := sort.Search(len(t.pages), func(i int) bool { return t.pages[i].First > p.First })
		p.End, next.verified, next.Suspect = next.First, p.verified, p.Suspect
		if t.all.unstored {
			p.touch() // The stored pages do not show where it now ends.
		}
		t.pages, t.recent, p = slices.Insert(t.pages, at, next), next, next
	}
	before := p.Memory()
	p.Insert(r)
	p.touch()
	t.all.bytes += p.Memory() - before
	return nil
}

// replace follows a write. old is nil for an insert, and updated for a delete.
func (t *tableDigest) replace(old, updated *digest.Row) error {
	if old != nil {
		p, err := t.pageFor(old.Key)
		if err != nil {
			return err
		}
		if p.touch(); updated != nil && bytes.Equal(old.Key, updated.Key) {
			p.Update(old, updated)
			return t.all.trim()
		}
		p.Delete(old)
	}
	if updated != nil {
		if err := t.insert(updated); err != nil {
			return err
		}
	}
	return t.all.trim()
}
