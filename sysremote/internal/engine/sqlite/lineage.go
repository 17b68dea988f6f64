package sqlite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// markerPrefix starts the name of a marker: a trigger that gives a table an identity, since SQLite moves it along with
// every rename and VACUUM keeps it. It is on the update of a column that no table has, so it is never compiled or run.
const markerPrefix = prefix + "marker_"

func isMarker(o *schemaObject) bool { return o.kind == kindTrigger && hasPrefix(o.name, markerPrefix) }

// markerOf returns the name of a table's marker, or "".
func (ps *parsedSchema) markerOf(table string) string {
	triggers := ps.triggers[catalog.Fold(table)]
	if at := slices.IndexFunc(triggers, isMarker); at >= 0 {
		return triggers[at].name
	}
	return ""
}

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
	kept := nameSet{}
	for _, t := range traced {
		if o := ps.find(t.Name); o == nil || o.kind != kindTable {
			continue
		}
		t.ObjectID = fmt.Sprint(markerPrefix, t.ID)
		if ps.markerOf(t.Name) == t.ObjectID {
			kept.add(t.ObjectID)
		} else {
			create = append(create, fmt.Sprintf("CREATE TRIGGER main.%s AFTER UPDATE OF %[1]s ON %s WHEN 0 BEGIN SELECT 0; END",
				t.ObjectID, syntax.Quote(t.Name)))
		}
	}
	for _, o := range ps.objects {
		if isMarker(o) && !kept.has(o.name) {
			drop = append(drop, o.dropSQL())
		}
	}
	return s.db.ddl.run(append(drop, create...)...)
}

func (s schemaManager) Sample(table *catalog.Table, keys []string, limit int) (rows [][]string, readable bool, err error) {
	r := s.db.rowsOf(table)
	if err := r.bind(); err != nil {
		return nil, false, err
	}
	values := mapped(r.names, func(name string) string {
		return fmt.Sprintf("iif(octet_length(%[1]s) > %d, 'bytes: ' || octet_length(%[1]s), %[1]s)", name, engine.LargestSampled)
	})
	query := "SELECT " + commas(values) + " FROM " + r.schema.sql()
	read := func(clause string, args []change.Value) error {
		return s.db.conn.Query(query+clause+" LIMIT "+strconv.Itoa(limit), args, func(row change.Row) error {
			rows = append(rows, mapped(row, sampled))
			return nil
		})
	}
	if keys != nil {
		err = read(" WHERE "+r.names[table.Key[0]]+" IN ("+repeated("?", len(keys))+")", mapped(keys, change.String))
	} else if err = read(" NOT INDEXED", nil); err == nil && len(rows) == limit && r.storageOrder() != nil {
		err = read(" ORDER BY "+commas(mapped(r.storageOrder(), func(term string) string { return term + " DESC" })), nil)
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
