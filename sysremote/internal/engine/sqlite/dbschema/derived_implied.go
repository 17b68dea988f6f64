package dbschema

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A contentless index that the application fills by itself has no text, and does not say where that comes from. But mostly
// it has the column names and the rowids of one table. It is then kept as if content= named that table.

// sampledEntries is how many of an index's entries are held against a table.
const sampledEntries = 16

// Implied returns the indexes that are kept so.
func (v Virtuals) Implied() []*DerivedIndex {
	return lists.Filter(v.KeptIndexes(), (*DerivedIndex).IsImplied)
}

// IsImplied reports whether the index is contentless, and is kept from the table that it seems to follow.
func (x *DerivedIndex) IsImplied() bool { return x.Content != nil && contentless(x.Virtual) }

// impliedContent returns the only table that has the index's columns and that its entries do not contradict, or nil.
func (v Virtuals) impliedContent(o *Object) (content *Object, err error) {
	if _, textless := o.Virtual.Options["content"]; !textless || o.Virtual.Module != "fts5" || v.Find(o.Name+"_docsize") == nil {
		return nil, nil
	}
	if unusable, err := v.whyUnusable(o); unusable != "" || err != nil {
		return nil, err
	}
	columns, err := ColumnNames(v.Conn, o.Name)
	if err != nil {
		return nil, err
	}
	for _, table := range v.OfKind(KindTable) {
		s, err := v.Table(table.Name)
		if err != nil {
			return nil, err
		}
		lacks := func(name string) bool { return s.Column(name) < 0 }
		if s == nil || s.WithoutRowid || s.Column("rowid") >= 0 || slices.ContainsFunc(columns, lacks) {
			continue
		}
		switch fits, err := v.entriesFit(o, s, columns); {
		case err != nil || fits && content != nil:
			return nil, err
		case fits:
			content = table
		}
	}
	return content, nil
}

// entriesFit reports whether a search for the start of each of a row's texts finds that row, for most of the index's last
// entries. Some may be stale, since the application writes the table and the index one after the other.
func (v Virtuals) entriesFit(index *Object, s *Table, columns []string) (bool, error) {
	phrases := lists.Map(columns, func(name string) string { return "CAST(t." + syntax.Column(name) + " AS TEXT)" })
	entries, err := v.Conn.All(fmt.Sprintf("SELECT e.id, %s FROM main.%s e LEFT JOIN %s t ON t.rowid = e.id ORDER BY e.id DESC LIMIT %d",
		syntax.Commas(phrases), syntax.Quote(index.Name+"_docsize"), s.SQL(), sampledEntries))
	name, fitting := syntax.Quote(index.Name), 0
	for _, entry := range entries {
		found, missed := false, false
		for i, text := range entry[1:] {
			if err != nil || text.Bytes() == "" {
				continue
			}
			var n int64
			n, err = v.Conn.Int("SELECT count(*) FROM main."+name+" WHERE "+name+" MATCH ? AND rowid = ?",
				change.String(syntax.Quote(columns[i])+" : "+syntax.Quote(firstWords(text.Bytes()))), entry[0])
			found, missed = found || n > 0, missed || n == 0
		}
		if found && !missed {
			fitting++
		}
	}
	if _, rejected := conn.Rejected(err); rejected {
		return false, nil // It keeps too little detail for such a search.
	}
	return 2*fitting > len(entries) || len(entries) == 0, err
}

// firstWords cuts a long text at a space.
func firstWords(text string) string {
	const enough = 200
	if at := strings.IndexByte(text[min(enough, len(text)):], ' '); at >= 0 {
		return text[:enough+at]
	}
	return text
}
