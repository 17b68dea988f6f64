package sqlite

import (
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
)

// sampledPages is how many of a digest's pages are held against the columns of a table.
const sampledPages = 16

func (c *capture) MatchColumns(was, now *catalog.Table) ([][]bool, error) {
	votes, matches := make([][]int, len(was.Columns)), make([][]bool, len(was.Columns))
	for i := range votes {
		votes[i], matches[i] = make([]int, len(now.Columns)), make([]bool, len(now.Columns))
	}
	d, t, err := c.db.auditor.open(was.ID, now)
	if t == nil || len(t.shape.Columns) != len(was.Columns) || len(t.shape.Key) != len(d.shape.Key) || t.shape.Counted != d.shape.Counted {
		return matches, err
	}
	pages, err := c.samplePages(t)
	for i := 0; err == nil && i < len(pages); i++ {
		err = d.vote(pages[i], votes)
	}
	for i, row := range votes {
		for j, n := range row {
			matches[i][j] = n > 0
		}
	}
	unmatched := slices.ContainsFunc(matches, func(row []bool) bool { return !slices.Contains(row, true) })
	if err == nil && unmatched && len(pages) > 0 && pages[0].Detail == digest.KeysAndHashes {
		err = d.matchByRows(&t.shape, pages[0], likelyLayouts(was, now), matches)
	}
	return matches, err
}

// samplePages returns copies of a digest's first pages, as they will be once the captured changes have been read.
func (c *capture) samplePages(t *tableDigest) (pages []*digest.Page, err error) {
	for key := digest.Lowest; key != "" && len(pages) < sampledPages; {
		p, err := t.pageFor([]byte(key))
		if err != nil {
			return nil, err
		}
		copied := &digest.Page{First: p.First, End: p.End}
		if err := copied.Decode(p.Encode(true), len(t.shape.Columns)); err != nil {
			return nil, err
		}
		pages, key = append(pages, copied), p.End
	}
	if t.shape.Counted {
		// A rebuild gives the rows other rowids, so only the sums of the whole table can be compared.
		if pages[len(pages)-1].End != "" {
			return nil, nil
		}
		for _, p := range pages[1:] {
			pages[0].MergeColumns(&p.Sums)
		}
		pages[0].End, pages[0].Last, pages = "", []byte{0xff}, pages[:1]
	}
	var row digest.Row
	follow := func(image change.Row, write func(*digest.Page, *digest.Row)) {
		if len(image) >= len(t.shape.Columns) {
			row.Set(&t.shape, c.db.conn.Encoding(), image)
			if at := slices.IndexFunc(pages, func(p *digest.Page) bool { return p.Covers(row.Key) }); at >= 0 {
				write(pages[at], &row)
			}
		}
	}
	r := c.newReader()
	r.admit = func(id change.TableID, before, after change.Row) (bool, error) {
		if id == t.id {
			follow(before, (*digest.Page).Delete)
			follow(after, (*digest.Page).Insert)
		}
		return false, nil
	}
	_, err = r.run(math.MaxInt64)
	return pages, c.unlessMissing(err)
}

// vote counts a page for each pair of a former and a present column whose sums agree on it, and against each other pair.
// A column whose values are all the same says nothing, unless that value is an unusual one.
func (d *digestedTable) vote(p *digest.Page, votes [][]int) error {
	var row digest.Row
	sums := make([]digest.Sums, len(formerAffinities))
	var first change.Row
	telling := make([]bool, len(d.stored))
	err := d.scan(p.First, p.End, func(image change.Row) error {
		if row.Set(&d.shape, d.db.conn.Encoding(), image); p.Lacks(row.Key) {
			return nil
		}
		for k, a := range formerAffinities {
			converted := slices.Clone(image)
			for j := range d.stored {
				if !d.shape.IsKey(j) {
					converted[j] = dbschema.Convert(d.db.conn, a, image[j])
				}
			}
			row.Set(&d.shape, d.db.conn.Encoding(), converted)
			sums[k].Add(&row, +1)
		}
		if first == nil {
			first = slices.Clone(image)
		}
		for j := range telling {
			telling[j] = telling[j] || image[j] != first[j] || !slices.Contains(usualValues, image[j])
		}
		return nil
	})
	if err != nil || sums[0].Count != p.Count {
		return err
	}
	for i := range votes {
		for j, tells := range telling {
			if tells && slices.ContainsFunc(sums, func(s digest.Sums) bool { return s.Column(j) == p.Column(i) }) {
				votes[i][j]++
			} else if tells {
				votes[i][j]--
			}
		}
	}
	return nil
}

// formerAffinities undo what a change of type has done to the values.
var formerAffinities = []dbschema.Affinity{dbschema.NoAffinity, dbschema.TextAffinity, dbschema.NumericAffinity, dbschema.RealAffinity}

var usualValues = []change.Value{change.NullValue(), change.Int(0), change.Int(1), change.Float(0), change.String(""), change.BlobOf("")}
