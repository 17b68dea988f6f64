package sqlite

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
)

// A captureFilter has the digest follow the captured changes. A change that does not start from the row as the digest has it is
// out of order, or comes after a write that was missed. It is dropped, and an audit of its page finds what really happened.
type captureFilter struct {
	db           *database
	old, updated digest.Row
	// table is that of the last new row.
	table *catalog.Table
	// recent has the latest writes, by a hash of their keys, for pages that do not list their rows' hashes.
	recent [256]recentWrite
}

// A recentWrite is the state in which a write has left a key. Its hash is 0 if the row is gone.
type recentWrite struct {
	table change.TableID
	key   []byte
	hash  uint32
}

// admit takes a write's images, of which one may be nil, and reports whether it is to be passed on.
func (f *captureFilter) admit(id change.TableID, before, after change.Row) (bool, error) {
	t, err := f.db.digests.of(id)
	if t == nil || max(len(before), len(after)) < len(t.shape.Columns) {
		return before.Whole(), err
	}
	var old, updated *digest.Row
	fits := true
	if before != nil {
		old = &f.old
		old.Set(&t.shape, f.db.conn.Encoding(), before)
		if fits, err = f.fits(t, old, old.Hash); err != nil {
			return false, err
		}
		fits = fits && before.Whole()
	}
	if after != nil {
		updated = &f.updated
		if old == nil {
			updated.Set(&t.shape, f.db.conn.Encoding(), after)
		} else {
			updated.SetUpdated(&t.shape, f.db.conn.Encoding(), old, before, after)
		}
		if fits && (old == nil || !bytes.Equal(old.Key, updated.Key)) {
			if fits, err = f.fitsAsNew(t, updated, after); err != nil {
				return false, err
			}
		}
	}
	if !fits {
		return false, suspectPages(t, old, updated)
	}
	if t.recent.Detail != digest.KeysAndHashes || old != nil && updated != nil && !bytes.Equal(old.Key, updated.Key) {
		f.note(t, old, updated)
	}
	if err := t.replace(old, updated); err != nil || !slices.ContainsFunc(after, isZeroBlob) {
		return true, err
	}
	// That is how an application makes room for what it then writes in place, which fires no trigger.
	return true, suspectPages(t, updated)
}

func isZeroBlob(v change.Value) bool {
	const looked = 16
	s := v.Bytes()
	return v.Kind() == change.Blob && s != "" && strings.Trim(s[max(len(s)-looked, 0):], "\x00") == ""
}

func suspectPages(t *tableDigest, rows ...*digest.Row) error {
	for _, r := range rows {
		if r != nil {
			p, err := t.pageFor(r.Key)
			if err != nil {
				return err
			}
			p.suspect()
		}
	}
	return t.all.trim()
}

// fitsAsNew reports whether a row can have been put under its key without a write that capture has missed.
func (f *captureFilter) fitsAsNew(t *tableDigest, r *digest.Row, image change.Row) (bool, error) {
	c := &f.db.capture
	if f.table == nil || f.table.ID != t.id {
		f.table = c.table(t.id)
	}
	for i := range f.table.Columns {
		if image[i].Kind() == change.Null && f.table.Columns[i].NotNull {
			return false, nil // The column has been dropped, and peers that still have it would refuse the row.
		}
	}
	if !f.table.ReplaceAudited {
		return f.fits(t, r, 0)
	}
	p, err := t.pageFor(r.Key)
	if err != nil || p.Lacks(r.Key) {
		return err == nil, err
	}
	if !slices.Contains(c.replaced, t.id) {
		c.replaced = append(c.replaced, t.id)
	}
	return false, nil
}

func (c *capture) Replaced() (tables []change.TableID) {
	tables, c.replaced = c.replaced, nil
	return tables
}

// fits reports whether the digest may have a row with that hash under the key of r, or with 0 that it may have none.
func (f *captureFilter) fits(t *tableDigest, r *digest.Row, hash uint32) (bool, error) {
	p, err := t.pageFor(r.Key)
	switch {
	case err != nil || r.Unkeyed():
		return true, err
	case t.shape.Counted:
		// VACUUM may have given the row another rowid than the digest has, so the page proves nothing.
	case hash == 0 && p.Lists(r.Key) || hash != 0 && p.Contradicts(r):
		return false, nil
	case p.Detail == digest.KeysAndHashes:
		return true, nil
	}
	last := f.slot(r.Key)
	return last.table != t.id || !bytes.Equal(last.key, r.Key) || last.hash == hash, nil
}

func (f *captureFilter) slot(key []byte) *recentWrite {
	return &f.recent[xxhash.Sum64(key)%uint64(len(f.recent))]
}

func (f *captureFilter) note(t *tableDigest, old, updated *digest.Row) {
	if old != nil {
		last := f.slot(old.Key)
		*last = recentWrite{table: t.id, key: append(last.key[:0], old.Key...)}
	}
	if updated != nil {
		last := f.slot(updated.Key)
		*last = recentWrite{table: t.id, key: append(last.key[:0], updated.Key...), hash: updated.Hash}
	}
}
