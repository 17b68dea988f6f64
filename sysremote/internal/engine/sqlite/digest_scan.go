package sqlite

import (
	"cmp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A digestedTable is a table with the SQL that reads it for its digest.
type digestedTable struct {
	*boundTable
	shape digest.Shape
	// terms are the SQL of the shape's key, and bounds that of a sort key's values as parameters.
	terms, bounds []string
	// selectImages reads images: all columns, and then the rowid if there is one.
	selectImages string
	reader       *recordReader
}

// digested describes a bound table. The result is valid as long as the binding.
func (t *boundTable) digested() *digestedTable {
	if t.forDigest != nil {
		return t.forDigest
	}
	s, names := t.schema, t.names
	d := &digestedTable{boundTable: t}
	for i, c := range t.table.Columns {
		d.shape.Columns = append(d.shape.Columns, c.ID)
		d.shape.Types = append(d.shape.Types, s.Columns[t.stored[i]].Affinity.String())
	}
	key := s.Key()
	positions := s.Positions(lists.Map(key.Terms, func(k dbschema.IndexTerm) int { return k.Column }), t.table)
	identifies := len(positions) > 0 && slices.Equal(slices.Sorted(slices.Values(positions)), slices.Sorted(slices.Values(t.table.Key)))
	switch d.shape.Counted = !identifies; {
	case d.shape.Counted && s.Rowid != "":
		d.addTerm(len(names), s.Rowid, "", "")
	case !slices.Contains(positions, -1):
		for i, k := range key.Terms {
			d.addTerm(positions[i], names[positions[i]], k.Collation, s.Columns[k.Column].Collation)
		}
	}
	if s.Rowid != "" {
		names = append(slices.Clip(names), s.Rowid)
	}
	d.selectImages, t.forDigest = "SELECT "+syntax.Commas(names)+" FROM "+s.OrderedSQL(), d
	return d
}

func (d *digestedTable) addTerm(position int, sql, collation, declared string) {
	term := digest.KeyTerm{Position: position, Collation: digest.Collation(catalog.Fold(cmp.Or(collation, declared)))}
	if term.Collation == "binary" {
		term.Collation = ""
	}
	d.shape.Key = append(d.shape.Key, term)
	// On the left of a comparison of row values, COLLATE would keep SQLite from using the index.
	d.terms, d.bounds = append(d.terms, sql), append(d.bounds, "?"+syntax.Collate(collation))
}

// scan calls each with the image of every row whose sort key is from first up to end, in order. An empty end is no bound.
func (d *digestedTable) scan(first, end string, each func(image change.Row) error) error {
	return d.scanRange(first, end, false, each)
}

// scanRange is scan. again says that the table has not been written since the last one, whose pages may then serve this one too.
func (d *digestedTable) scanRange(first, end string, again bool, each func(image change.Row) error) error {
	if first == digest.Unkeyed {
		return d.scanUnkeyed(each)
	} else if len(d.terms) == 0 {
		return nil
	} else if at := d.shape.Key[0].Position; d.hasPlainRecords() && (at == len(d.stored) || at == d.schema.RowidAlias) {
		return d.scanRecords(first, end, again, each)
	}
	var args change.Row
	conditions := lists.Map(d.terms, func(term string) string { return term + " IS NOT NULL" })
	for _, bound := range [...]struct{ key, operator string }{{first, ">="}, {end, "<"}} {
		if values := d.shape.KeyValues(bound.key, d.db.conn.Encoding()); values != nil {
			terms, parameters := syntax.Commas(d.terms[:len(values)]), syntax.Commas(d.bounds[:len(values)])
			conditions = append(conditions, "("+terms+") "+bound.operator+" ("+parameters+")")
			args = append(args, values...)
		}
	}
	order := make([]string, len(d.terms))
	for i, term := range d.terms {
		order[i] = term + strings.TrimPrefix(d.bounds[i], "?")
	}
	return d.db.conn.Query(d.selectImages+" WHERE "+strings.Join(conditions, " AND ")+" ORDER BY "+syntax.Commas(order), args, each)
}

func (d *digestedTable) scanUnkeyed(each func(change.Row) error) error {
	if len(d.terms) == 0 {
		return d.db.conn.Query(d.selectImages, nil, each)
	} else if d.shape.Counted || !d.schema.Nullable(d.schema.Key()) {
		return nil
	}
	return d.db.conn.Query(d.selectImages+" WHERE "+strings.Join(d.terms, " IS NULL OR ")+" IS NULL", nil, each)
}

// buildDigest makes the table's digest from its rows.
func (d *digestedTable) buildDigest() error {
	t, err := d.db.digests.create(d.table.ID, d.shape)
	var row digest.Row
	for _, first := range []string{digest.Unkeyed, digest.Lowest} {
		if err == nil {
			err = t.markVerified(first)
		}
		if err == nil {
			err = d.scan(first, "", func(image change.Row) error {
				row.Set(&t.shape, d.db.conn.Encoding(), image)
				return t.replace(nil, &row)
			})
		}
	}
	return err
}

// markVerified spares an audit in this transaction the pages that are about to be made from a first one.
func (t *tableDigest) markVerified(first string) error {
	p, err := t.pageFor([]byte(first))
	if err == nil {
		p.verified = true
	}
	return err
}
