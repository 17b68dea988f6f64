package sqlite

import (
	"fmt"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (s schemaManager) Mark(tables, traced []*catalog.Table) error {
	ps, err := s.db.loadSchema()
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.Unfit != catalog.Gone {
			t.ObjectID = ""
		}
	}
	var drop, create []string
	kept := dbschema.NameSet{}
	for _, t := range traced {
		if !ps.IsKind(t.Name, dbschema.KindTable) {
			continue
		}
		t.ObjectID = fmt.Sprint(dbschema.MarkerPrefix, t.ID)
		if ps.MarkerOf(t.Name) == t.ObjectID {
			kept.Add(t.ObjectID)
		} else {
			create = append(create, fmt.Sprintf("CREATE TRIGGER main.%s AFTER UPDATE OF %[1]s ON %s WHEN 0 BEGIN SELECT 0; END",
				t.ObjectID, syntax.Quote(t.Name)))
		}
	}
	for _, o := range ps.Objects {
		if dbschema.IsMarker(o) && !kept.Has(o.Name) {
			drop = append(drop, o.DropSQL())
		}
	}
	return s.db.ddl.run(append(drop, create...)...)
}

func (s schemaManager) Sample(table *catalog.Table, keys []string, limit int) (rows [][]string, readable bool, err error) {
	r := s.db.rowsOf(table)
	if err := r.bind(); err != nil {
		return nil, false, err
	}
	values := lists.Map(r.names, func(name string) string {
		return fmt.Sprintf("iif(octet_length(%[1]s) > %d, 'bytes: ' || octet_length(%[1]s), %[1]s)", name, engine.LargestSampled)
	})
	query := "SELECT " + syntax.Commas(values) + " FROM " + r.schema.SQL()
	read := func(clause string, args []change.Value) error {
		return s.db.conn.Query(query+clause+" LIMIT "+strconv.Itoa(limit), args, func(row change.Row) error {
			rows = append(rows, lists.Map(row, sampled))
			return nil
		})
	}
	if keys != nil {
		err = read(" WHERE "+r.names[table.Key[0]]+" IN ("+syntax.Repeated("?", len(keys))+")", lists.Map(keys, change.String))
	} else if err = read(" NOT INDEXED", nil); err == nil && len(rows) == limit && r.storageOrder() != nil {
		err = read(" ORDER BY "+syntax.Commas(lists.Map(r.storageOrder(), func(term string) string { return term + " DESC" })), nil)
	}
	if _, rejected := conn.Rejected(err); rejected {
		return nil, false, nil // It needs a collation or a function that only the application has.
	}
	return rows, err == nil, err
}

func sampled(v change.Value) string {
	switch v.Kind() {
	case change.Text, change.Blob:
		return strings.Clone(v.Bytes()[:min(len(v.Bytes()), engine.SampledLength)])
	case change.Integer, change.Real:
		return v.String()
	default:
		return ""
	}
}
