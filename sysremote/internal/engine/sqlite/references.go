package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A reference is a foreign key, matched with both of its tables.
type reference struct {
	key catalog.ForeignKey
	// compared holds how the parent compares each of the key's columns.
	compared []dbschema.Comparison
	// findParent takes the key's values. It is empty if the parent is gone.
	findParent string
	// findChildren takes them too. It gives every row that refers to them, and may give others.
	findChildren string
}

func (t *boundTable) reference(key catalog.ForeignKey) (*reference, error) {
	if err := t.bind(); err != nil {
		return nil, err
	}
	for _, ref := range t.references {
		if ref.key.Table == key.Table && slices.Equal(ref.key.Columns, key.Columns) && slices.Equal(ref.key.References, key.References) {
			return ref, nil
		}
	}
	parent, err := t.boundTo.Table(key.Table)
	if err != nil {
		return nil, err
	}
	if parent != nil && parent.ParentColumns(key.References) == nil {
		parent = nil
	}
	ref := &reference{key: key}
	var ofParent, ofChild []string
	for i, at := range key.Columns {
		child := t.schema.Columns[t.stored[at]].Comparison
		compared := child
		if parent != nil {
			compared = parent.Columns[parent.Column(key.References[i])].Comparison
		}
		if compared.Collation == "" || !compared.BuiltIn() {
			compared.Collation = "BINARY"
		}
		value := fmt.Sprintf("?%d%s", i+1, syntax.Collate(compared.Collation))
		ref.compared = append(ref.compared, compared)
		ofParent = append(ofParent, syntax.Column(key.References[i])+" = "+value)
		ofChild = append(ofChild, mayReferSQL(t.names[at], value, child.Affinity, compared))
	}
	if parent != nil {
		names := lists.Map(parent.Describe().Columns, func(c catalog.Column) string { return syntax.Column(c.Name) })
		ref.findParent = "SELECT " + syntax.Commas(names) + " FROM " + parent.SQL() + " WHERE " + strings.Join(ofParent, " AND ")
	}
	ref.findChildren = t.selectAll() + " WHERE " + strings.Join(ofChild, " AND ")
	t.references = append(t.references, ref)
	return ref, nil
}

// mayReferSQL returns a condition that an index on the child's column can serve. Besides the
// value itself, it lets through the class of values that the parent's affinity would convert.
func mayReferSQL(column, value string, child dbschema.Affinity, parent dbschema.Comparison) string {
	equal, collation := column+" = "+value, syntax.Collate(parent.Collation)
	switch {
	case parent.Affinity == dbschema.TextAffinity && child != dbschema.TextAffinity:
		return fmt.Sprintf("(%s OR %s < ''%s)", equal, column, collation)
	case parent.Affinity >= dbschema.NumericAffinity && child < dbschema.NumericAffinity:
		return fmt.Sprintf("(%s OR %[2]s >= ''%[3]s AND %[2]s < x''%[3]s)", equal, column, collation)
	}
	return equal
}

func (r *rows) Referred(key catalog.ForeignKey, values change.Row) (change.Row, error) {
	ref, err := r.reference(key)
	if err != nil || ref.findParent == "" {
		return nil, err
	}
	parent, err := r.db.conn.First(ref.findParent, values...)
	if err != nil {
		return nil, err
	}
	return r.db.speller.loadParent(key, parent)
}

func (r *rows) Referring(key catalog.ForeignKey, values change.Row, each func(change.Row) error) error {
	ref, err := r.reference(key)
	if err != nil || slices.ContainsFunc(values, func(v change.Value) bool { return v.Kind() <= change.Null }) {
		return err
	}
	return r.childIndex(ref).search(r.boundTable, values, each)
}
