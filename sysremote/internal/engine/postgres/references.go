package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// A reference is a foreign key, matched with both of its tables.
type reference struct {
	key catalog.ForeignKey
	// parent is nil if it is gone. Values are then compared as the child's own.
	parent *tableInfo
	// The key's values are given as those of the columns at targets in typed.
	typed   layout
	targets []int
	// terms are the child's columns, with the types and collations in which the server compares them with the parent's.
	terms      []string
	comparison comparison
	// indexed is set if an index of the child's serves a search by terms.
	indexed bool
	// alike is set if the child's columns take the same values as equal as the parent's do.
	alike bool
}

func (r *rows) reference(key catalog.ForeignKey) (*tableInfo, *reference, error) {
	s, err := r.describe()
	if err != nil {
		return nil, nil, err
	}
	for _, ref := range s.references {
		if ref.key.Table == key.Table && slices.Equal(ref.key.Columns, key.Columns) && slices.Equal(ref.key.References, key.References) {
			return s, ref, nil
		}
	}
	ref := &reference{key: key, typed: s.layout, targets: key.Columns}
	if err := ref.findParent(r.db); err != nil {
		return nil, nil, err
	}
	if err := ref.compare(r.db, s); err != nil {
		return nil, nil, err
	}
	s.references = append(s.references, ref)
	return s, ref, nil
}

func (ref *reference) findParent(db *database) (err error) {
	tables := db.capture.tables
	named := func(t *catalog.Table) bool { return catalog.SameName(t.Name, ref.key.Table) }
	if !slices.ContainsFunc(tables, named) {
		if tables, err = ddl.New(db.main.conn).Describe(); err != nil {
			return db.server.explain(err)
		}
	}
	at := slices.IndexFunc(tables, named)
	if at < 0 {
		return nil
	}
	targets := mapped(ref.key.References, tables[at].Column)
	if slices.Contains(targets, -1) {
		return nil
	}
	if ref.parent, err = db.tableInfo(tables[at]); err == nil {
		ref.typed, ref.targets = ref.parent.layout, targets
	}
	return err
}

// compare sets terms, comparison and indexed.
func (ref *reference) compare(db *database, child *tableInfo) error {
	var plain []string
	ref.comparison = cmp.Or(ref.parent, child).comparison(ref.targets)
	for i, at := range ref.key.Columns {
		term, to := "t."+child.names[at], ref.targets[i]
		if wanted := ref.typed.codecs[to].Cast(); isCastForKey(child.codecs[at].Cast(), wanted) {
			term += "::" + wanted
		}
		const usual = `"default"`
		if wanted, own := cmp.Or(ref.typed.table.Columns[to].Collation, usual), cmp.Or(child.table.Columns[at].Collation, usual); wanted != own {
			// Deterministic collations agree on what is equal, and the child's own keeps its index usable.
			agree, err := db.main.value(
				"SELECT bool_and(collisdeterministic) FROM pg_collation WHERE oid IN ($1::regcollation, $2::regcollation)", wanted, own)
			if err != nil {
				return err
			} else if agree != sqlTrue {
				term += " COLLATE " + wanted
			}
		}
		if ref.terms = append(ref.terms, term); term == "t."+child.names[at] {
			plain = append(plain, child.table.Columns[at].Name)
		}
	}
	ref.alike = len(plain) == len(ref.terms)
	for i, at := range ref.key.Columns {
		own, wanted := child.codecs[at].Cast(), ref.typed.codecs[ref.targets[i]].Cast()
		among := func(types []string) bool { return slices.Contains(types, own) && slices.Contains(types, wanted) }
		ref.alike = ref.alike && (own == wanted || among(integerTypes) || among(textTypes))
	}
	// An index that starts with only some of the key's columns, such as a tenant's id, may narrow nothing.
	indexes, err := db.main.query(`SELECT indexrelid, attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
		AND attnum = ANY ((indkey::int2[])[:least($2::int, indnkeyatts) - 1]) WHERE indrelid = $1::oid AND indisvalid AND indpred IS NULL`,
		oidText(child.OID), strconv.Itoa(len(ref.terms)))
	served := map[string]int{}
	for _, index := range indexes {
		if slices.Contains(plain, index[1]) {
			served[index[0]]++
			ref.indexed = ref.indexed || served[index[0]] == len(ref.terms)
		}
	}
	return err
}

// isCastForKey reports whether the server converts a foreign key's values to the parent's type.
// It does so for strings, and compares all others across types.
func isCastForKey(child, parent string) bool {
	bothText := slices.Contains(textTypes, child) && slices.Contains(textTypes, parent)
	return child != parent && slices.Contains(stringTypes, parent) && !bothText
}

// given adds the key's values to a statement.
func (ref *reference) given(values change.Row) (d params, given []string) {
	d.layout = ref.typed
	given = make([]string, len(values))
	for i, v := range values {
		given[i] = d.value(ref.targets[i], v)
	}
	return d, given
}

// spread lays out some values as a row that has them in some columns.
func spread(width int, columns []int, values change.Row) change.Row {
	row := make(change.Row, width)
	for i, at := range columns {
		row[at] = values[i]
	}
	return row
}

// cachedParent is [cachedTable.findOne] for the row that a foreign key with these values refers to.
func (ref *reference) cachedParent(b *batch, values change.Row) (row change.Row, done bool, err error) {
	if b == nil {
		return nil, false, nil
	}
	p, columns := ref.parent, ref.targets
	if key := p.table.Key; len(key) == len(columns) && !slices.ContainsFunc(columns, func(i int) bool { return !slices.Contains(key, i) }) {
		columns = key
	}
	return b.table(p).findOne(columns, spread(len(p.names), ref.targets, values))
}

// maxChildFetches is how many batches of one transaction may scan a table for children. A lookup then costs less.
const maxChildFetches = 8

// cachedChildren is [cachedTable.find] for the rows that have a foreign key with these values.
func (ref *reference) cachedChildren(b *batch, child *tableInfo, values change.Row) (found []change.Row, done bool, err error) {
	t := b.table(child)
	if t == nil || !ref.alike {
		return nil, false, nil
	}
	if fetches := b.db.tx.childFetches; b.gathering && !ref.indexed && t.index(ref.key.Columns) == nil {
		if fetches[ref]++; fetches[ref] > maxChildFetches {
			return nil, false, nil
		}
	}
	return t.find(ref.key.Columns, spread(len(child.names), ref.key.Columns, values))
}

func (r *rows) Referred(key catalog.ForeignKey, values change.Row) (change.Row, error) {
	_, ref, err := r.reference(key)
	if err != nil || ref.parent == nil {
		return nil, err
	}
	p := ref.parent
	if row, done, err := ref.cachedParent(r.db.tx.batch, values); done {
		return row, err
	}
	if err := r.db.tx.batch.beforeRead(p); err != nil {
		return nil, err
	}
	d, given := ref.given(values)
	found, err := d.read(r.db.tx.reader(), "SELECT "+p.all()+" FROM "+p.only+" t WHERE "+p.hasValues(ref.targets, given)+" LIMIT 1")
	if len(found) == 0 {
		return nil, ignoreConstraintError(err)
	}
	return p.decode(found[0]), nil
}

func (r *rows) Referring(key catalog.ForeignKey, values change.Row, each func(change.Row) error) error {
	s, ref, err := r.reference(key)
	if err != nil {
		return err
	}
	if found, done, err := ref.cachedChildren(r.db.tx.batch, s, values); done {
		for i := 0; err == nil && i < len(found); i++ {
			err = each(slices.Clone(found[i]))
		}
		return err
	}
	if err := r.db.tx.batch.beforeRead(s); err != nil {
		return err
	}
	d, given := ref.given(values)
	var narrowed string
	if !ref.indexed && r.db.tx.writing {
		if l, err := r.db.tx.lookups.on(r.db.main, s, ref.terms); err != nil {
			return err
		} else if l != nil {
			narrowed = l.narrow(ref.comparison, given)
		}
	}
	where := " WHERE " + narrowed + ref.comparison.equal(ref.terms, given)
	// Most rows have few children, which one round trip fetches. Outside the WITH, the limit does not tempt the planner to scan.
	const few = "WITH children AS MATERIALIZED (SELECT %s FROM %s t%s) SELECT * FROM children LIMIT %d"
	found, err := d.read(r.db.tx.reader(), fmt.Sprintf(few, s.all(), s.only, where, firstFetch+1))
	if err != nil {
		return ignoreConstraintError(err)
	} else if len(found) > firstFetch {
		return r.scan(where, d.args, each)
	}
	for _, texts := range found {
		if err := each(s.decode(texts)); err != nil {
			return err
		}
	}
	return nil
}
