package sqlite

import (
	"cmp"
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

// A pageComparer compares pages of a digest with the rows of a table, which may have been altered since.
type pageComparer struct {
	table  *digestedTable
	digest *tableDigest
	// layout holds the table's position of each of the digest's columns, or -1 for one that is gone. It is nil if the shape is the same.
	layout []int
	each   func(*change.Change) error
	// onlyAdded is set once all pages of a table whose rows are only counted are known to have kept their rows.
	onlyAdded bool
	// inexact is set once a difference could not be spelt out.
	inexact bool
	// scanned is set once the table has been read. It is not written while a pageComparer is in use.
	scanned bool
	// bytes counts what has been read.
	bytes int64
	row   digest.Row
	image change.Row
}

// errInexact means that a table differs from its digest in a way that cannot be spelt out as changes.
var errInexact = errors.New("the digest cannot tell which rows differ")

// errDiffers ends a comparison that is not to write anything.
var errDiffers = errors.New("the table differs from its digest")

// errMayHaveMoved means that a row which looks new may only have got another rowid, as VACUUM gives it.
var errMayHaveMoved = errors.New("a row may have come from another page")

// newPageComparer fails with errInexact if the table's rows are no longer ordered or identified as the digest has them.
func newPageComparer(table *digestedTable, t *tableDigest, each func(*change.Change) error) (*pageComparer, error) {
	c, was, now := &pageComparer{table: table, digest: t, each: each}, t.shape, table.shape
	if was.Equal(now) {
		return c, nil
	}
	c.layout = lists.Map(was.Columns, table.table.Position)
	sameTerm := func(a, b digest.KeyTerm) bool {
		if a.Position == len(was.Columns) || b.Position == len(now.Columns) {
			return a.Position == len(was.Columns) && b.Position == len(now.Columns)
		}
		return c.layout[a.Position] == b.Position && a.Collation == b.Collation && was.Types[a.Position] == now.Types[b.Position]
	}
	if was.Counted != now.Counted || !slices.EqualFunc(was.Key, now.Key, sameTerm) {
		return nil, errInexact
	}
	return c, nil
}

// scan sets c.row to each row in a page's range, and calls each with its image.
func (c *pageComparer) scan(p *digest.Page, each func(image change.Row) error) error {
	again := c.scanned
	c.scanned = c.scanned || p.First != digest.Unkeyed
	return c.table.scanRange(p.First, p.End, again, func(image change.Row) error {
		laid := image
		if c.layout != nil {
			c.image = c.image[:0]
			for _, at := range c.layout {
				if c.image = append(c.image, change.NullValue()); at >= 0 {
					c.image[len(c.image)-1] = image[at]
				}
			}
			c.image = append(c.image, image[len(c.table.stored):]...)
			laid = c.image
		}
		c.row.Set(&c.digest.shape, c.table.db.conn.Encoding(), laid)
		if c.bytes += c.row.Bytes; !p.Covers(c.row.Key) {
			return errInexact
		}
		return each(image)
	})
}

// A pageDifference is how the rows in a page's range differ from it.
type pageDifference struct {
	page *digest.Page
	// inserted counts the rows that the page lacks. Where it lists no keys, extra is one of theirs that the sums have revealed.
	inserted int
	extra    string
	deleted  []string
	// changed holds the digest's positions of the columns that may differ in the other rows.
	changed []int
}

func (d *pageDifference) none() bool { return d.inserted == 0 && d.deleted == nil && d.changed == nil }

func (d *pageDifference) isInserted(key []byte) bool {
	return string(key) == d.extra || string(key) != digest.Unkeyed && d.page.Lacks(key)
}

// agrees reports whether a page has exactly the table's rows.
func (c *pageComparer) agrees(p *page) (bool, error) {
	d := pageDifference{page: &p.Page}
	if err := c.findDifference(&d); errors.Is(err, errInexact) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return d.none(), nil
}

// hasSameSums reports whether the rows in a page's range add up to it, as they nearly always do.
func (c *pageComparer) hasSameSums(p *digest.Page) (bool, error) {
	var sums digest.Sums
	err := c.scan(p, func(change.Row) error {
		sums.Add(&c.row, +1)
		return nil
	})
	same := err == nil && sums.SameRows(&p.Sums)
	for i := 0; same && i < len(c.digest.shape.Columns); i++ {
		same = sums.Column(i) == p.Column(i)
	}
	return same, err
}

func (c *pageComparer) findDifference(d *pageDifference) error {
	if c.layout == nil && d.extra == "" {
		if same, err := c.hasSameSums(d.page); same || err != nil {
			return err
		}
	}
	p := d.page
	var kept digest.Sums
	d.inserted = 0
	err := c.scan(p, func(change.Row) error {
		if d.isInserted(c.row.Key) {
			d.inserted++
		} else if kept.Add(&c.row, +1); p.Detail == digest.SumsOnly {
			kept.ToggleKey(c.row.Key)
		}
		return nil
	})
	if err == nil && p.Detail != digest.SumsOnly && !kept.SameRows(&p.Sums) {
		err = c.findDeleted(d)
	}
	if err != nil {
		return err
	}
	if d.deleted == nil && !kept.SameRows(&p.Sums) {
		if c.digest.shape.Counted || p.First == digest.Unkeyed || p.Detail != digest.SumsOnly || d.extra != "" {
			return errInexact
		} else if key, ok := kept.OneMore(&p.Sums); ok {
			d.extra = key
			return c.findDifference(d)
		} else if key, ok = p.OneMore(&kept); ok {
			d.deleted = []string{key}
		} else {
			return errInexact
		}
	}
	return c.findChangedColumns(d, &kept)
}

// findDeleted finds the keys that a page lists and the table lacks.
func (c *pageComparer) findDeleted(d *pageDifference) error {
	unmet := d.page.Keys()
	err := c.scan(d.page, func(change.Row) error {
		for ; len(unmet) > 0 && unmet[0] <= string(c.row.Key); unmet = unmet[1:] {
			if unmet[0] != string(c.row.Key) {
				d.deleted = append(d.deleted, unmet[0])
			}
		}
		return nil
	})
	d.deleted = append(d.deleted, unmet...)
	return err
}

func (c *pageComparer) findChangedColumns(d *pageDifference, kept *digest.Sums) error {
	for i := range c.digest.shape.Columns {
		switch isKey := c.digest.shape.IsKey(i); {
		case c.layout != nil && c.layout[i] < 0:
		case d.deleted != nil:
			// The sums still have the deleted rows' values, and so say nothing of the others.
			if !isKey && kept.Count > 0 {
				d.changed = append(d.changed, i)
			}
		case kept.Column(i) == d.page.Column(i):
		case isKey:
			return errInexact // A key is spelt otherwise.
		default:
			d.changed = append(d.changed, i)
		}
	}
	return nil
}

// compare passes on how the table differs from a page, and makes the page anew if the table still has the digest's shape.
func (c *pageComparer) compare(p *page) error {
	was := p.Page
	d := pageDifference{page: &was}
	if err := c.findDifference(&d); err != nil {
		return err
	}
	if d.none() && (c.layout != nil || !p.Overgrown()) {
		if p.verified = true; p.Suspect {
			p.Suspect = false
			p.touch()
		}
		return nil
	}
	if c.each == nil {
		return errDiffers
	}
	if c.digest.shape.Counted && d.inserted > 0 && !c.onlyAdded {
		return errMayHaveMoved
	}
	for _, key := range d.deleted {
		if err := c.noteInexact(c.emitDelete(key)); err != nil {
			return err
		}
	}
	if c.layout == nil {
		p.Page, p.verified = c.digest.newPage(p.First, p.End).Page, true
		p.touch()
	}
	// A row's hash covers the columns that are gone too.
	byHash := was.Detail == digest.KeysAndHashes && !slices.Contains(c.layout, -1)
	// Beside a delete, the sums cannot show that the key of a changed row is still spelt as it was.
	mayBeRespelt := d.deleted != nil && slices.ContainsFunc(c.digest.shape.Key, func(k digest.KeyTerm) bool { return k.Collation != "" })
	return c.scan(&was, func(image change.Row) (err error) {
		row := image[:len(c.table.stored):len(c.table.stored)]
		if d.isInserted(c.row.Key) {
			err = c.emitInsert(row, was.End == "" && string(c.row.Key) > string(was.Last))
		} else if d.changed != nil && (!byHash || was.Contradicts(&c.row)) {
			c.inexact = c.inexact || mayBeRespelt
			err = c.emitUpdate(row, d.changed)
		}
		if err != nil || c.layout != nil {
			return err
		}
		return c.digest.replace(nil, &c.row)
	})
}

// checkOnlyAdded fails with errInexact if any page has lost a row.
func (c *pageComparer) checkOnlyAdded() error {
	for key := digest.Unkeyed; key != ""; {
		p, err := c.digest.pageFor([]byte(key))
		if err != nil {
			return err
		}
		key = p.End
		if err := c.findDifference(&pageDifference{page: &p.Page}); err != nil {
			return err
		}
		if err := c.digest.all.trim(); err != nil {
			return err
		}
	}
	c.onlyAdded = true
	return nil
}

// noteInexact lets the comparison of a table with a key go on after errInexact. A change that is spelt out
// can be merged with those of other sites, which one that is left to the comparison of whole tables may not be.
func (c *pageComparer) noteInexact(err error) error {
	if !errors.Is(err, errInexact) || c.digest.shape.Counted || c.each == nil {
		return err
	}
	c.inexact = true
	return nil
}

// emitInsert takes a row that comes after all others for one whose id was picked, as no trigger was there to tell.
func (c *pageComparer) emitInsert(row change.Row, isLast bool) error {
	insert := change.Change{Op: change.Insert, Table: c.digest.id, New: row}
	if isLast && c.table.schema.RowidAlias >= 0 {
		insert.Flags = change.Picked
	}
	return c.each(&insert)
}

func (c *pageComparer) emitUpdate(row change.Row, changed []int) error {
	old := slices.Clone(row)
	for _, i := range changed {
		if c.layout != nil {
			i = c.layout[i]
		}
		old[i] = change.Value{}
	}
	return c.each(&change.Change{Op: change.Update, Table: c.digest.id, Old: old, New: row})
}

func (c *pageComparer) emitDelete(key string) error {
	t := c.table
	values := t.shape.KeyValues(key, t.db.conn.Encoding())
	if len(values) != len(t.shape.Key) {
		return errInexact
	}
	identity := make(change.Row, len(t.stored))
	for i, k := range t.shape.Key {
		// The digest does not know how such a key was spelt. Peers can tell so only if the column has the collation, and values are lacking.
		told := digest.Collation(catalog.Fold(t.table.Columns[k.Position].Collation)) == k.Collation && len(t.stored) > len(values)
		if k.Collation != "" && values[i].Kind() == change.Text && !told {
			return errInexact
		}
		identity[k.Position] = dbschema.Convert(t.db.conn, t.schema.Columns[t.stored[k.Position]].Affinity, values[i])
	}
	if row, _, err := (rowFinder{t.boundTable}).find(identity); row != nil || err != nil {
		return cmp.Or(err, errInexact)
	}
	return c.each(&change.Change{Op: change.Delete, Table: c.digest.id, Old: identity})
}

// compareFrom compares the pages from the one that covers a key, while more returns true.
// It returns the key at which it has stopped, or "" at the end of the table.
func (c *pageComparer) compareFrom(key string, more func() bool) (string, error) {
	for key != "" && (c.inexact || more()) {
		p, err := c.digest.pageFor([]byte(key))
		if err != nil {
			return "", err
		}
		if key = p.End; !p.verified || p.Suspect {
			err = c.noteInexact(c.compare(p))
		}
		if errors.Is(err, errMayHaveMoved) {
			key, err = p.First, c.checkOnlyAdded()
		}
		if err != nil {
			return "", err
		}
		if err := c.digest.all.trim(); err != nil {
			return "", err
		}
	}
	if c.inexact {
		return "", errInexact
	}
	return key, nil
}

// sameRowsInAll reports whether a table whose rows are only counted has the digest's rows, in whatever order.
// VACUUM and a rebuild give them other rowids.
func (c *pageComparer) sameRowsInAll() (bool, error) {
	var digested, stored digest.Sums
	for key := digest.Unkeyed; key != ""; {
		p, err := c.digest.pageFor([]byte(key))
		if err != nil {
			return false, err
		}
		digested.Merge(&p.Sums)
		key = p.End
		err = c.scan(&p.Page, func(change.Row) error {
			stored.Add(&c.row, +1)
			return nil
		})
		if err != nil {
			return false, err
		}
		if err := c.digest.all.trim(); err != nil {
			return false, err
		}
	}
	return digested.SameRows(&stored), nil
}
