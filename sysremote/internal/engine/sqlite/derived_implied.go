package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A contentless index that the application fills by itself has no text, and does not say where that comes from. But mostly
// it has the column names and the rowids of one table. It is then kept as if content= named that table.

// sampledEntries is how many of an index's entries are held against a table.
const sampledEntries = 16

// implied returns the indexes that are kept so.
func (v virtualSchema) implied() []*derivedIndex {
	return filtered(v.keptIndexes(), (*derivedIndex).isImplied)
}

func (x *derivedIndex) isImplied() bool { return x.content != nil && contentless(x.virtual) }

// impliedContent returns the only table that has the index's columns and that its entries do not contradict, or nil.
func (v virtualSchema) impliedContent(o *schemaObject) (content *schemaObject, err error) {
	if _, textless := o.virtual.Options["content"]; !textless || o.virtual.Module != "fts5" || v.find(o.name+"_docsize") == nil {
		return nil, nil
	}
	if unusable, err := v.whyUnusable(o); unusable != "" || err != nil {
		return nil, err
	}
	columns, err := columnNames(v.conn, o.name)
	if err != nil {
		return nil, err
	}
	for _, table := range v.ofKind(kindTable) {
		s, err := v.table(table.name)
		if err != nil {
			return nil, err
		}
		lacks := func(name string) bool { return s.column(name) < 0 }
		if s == nil || s.withoutRowid || s.column("rowid") >= 0 || slices.ContainsFunc(columns, lacks) {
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
func (v virtualSchema) entriesFit(index *schemaObject, s *tableSchema, columns []string) (bool, error) {
	phrases := mapped(columns, func(name string) string { return "CAST(t." + syntax.Column(name) + " AS TEXT)" })
	entries, err := v.conn.All(fmt.Sprintf("SELECT e.id, %s FROM main.%s e LEFT JOIN %s t ON t.rowid = e.id ORDER BY e.id DESC LIMIT %d",
		commas(phrases), syntax.Quote(index.name+"_docsize"), s.sql(), sampledEntries))
	name, fitting := syntax.Quote(index.name), 0
	for _, entry := range entries {
		found, missed := false, false
		for i, text := range entry[1:] {
			if err != nil || text.Bytes() == "" {
				continue
			}
			var n int64
			n, err = v.conn.Int("SELECT count(*) FROM main."+name+" WHERE "+name+" MATCH ? AND rowid = ?",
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
