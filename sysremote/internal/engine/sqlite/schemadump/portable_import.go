package schemadump

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/spelling"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// TypeNames have the affinity that leaves each type's values as they are. A
// key that is a BIGINT, unlike one that is an INTEGER, is not picked by SQLite.
var TypeNames = map[portable.Type]string{
	portable.Boolean: "BOOLEAN", portable.Integer: "BIGINT", portable.Real: "REAL", portable.Number: "NUMERIC",
	portable.Text: "TEXT", portable.Padded: "CHAR", portable.Blob: "BLOB",
}

var generatedDefaults = map[portable.Made]string{
	portable.Date: "CURRENT_DATE", portable.Time: "CURRENT_TIME", portable.Timestamp: "CURRENT_TIMESTAMP",
	portable.Instant: "CURRENT_TIMESTAMP || '+00:00'",
	portable.UUID: "lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' || substr(hex(randomblob(2)), 2) || '-' || " +
		"substr('89ab', 1 + (random() & 3), 1) || substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6)))",
}

// bareUUID is a random one without dashes.
const bareUUID portable.Made = "bare uuid"

// translate returns objects in SQLite's SQL for what another engine exported.
func translate(described portable.Schema) (objects []engine.Object) {
	// Unlike the other engine, SQLite takes names that differ in letter case for one.
	taken := dbschema.NameSet{}
	for _, t := range described.Tables {
		taken.Add(t.Name)
	}
	for _, t := range described.Tables {
		objects = append(objects, engine.Object{Kind: dbschema.KindTable, Name: t.Name, SQL: translateTable(t)})
		for _, x := range t.Indexes {
			for x.Name = cmp.Or(x.Name, t.Name); taken.Has(x.Name); {
				x.Name += "_"
			}
			taken.Add(x.Name)
			objects = append(objects, engine.Object{Kind: dbschema.KindIndex, Name: x.Name, SQL: x.SQL(syntax.Quote(t.Name))})
		}
	}
	return objects
}

func translateTable(t portable.Table) string {
	var lines []string
	for _, c := range t.Columns {
		if t.AutoKey && slices.Contains(t.Key, c.Name) {
			// Like a sequence, it never gives out an id twice.
			lines = append(lines, syntax.Quote(c.Name)+" INTEGER PRIMARY KEY AUTOINCREMENT")
		} else {
			lines = append(lines, translateColumn(c))
		}
	}
	if t.Key != nil && !t.AutoKey {
		lines = append(lines, "PRIMARY KEY "+portable.List(t.Key))
	}
	for _, k := range t.ForeignKeys {
		lines = append(lines, k.SQL(syntax.Quote(k.Table)))
	}
	return "CREATE TABLE " + syntax.Quote(t.Name) + " (\n  " + strings.Join(lines, ",\n  ") + "\n)"
}

func translateColumn(c portable.Column) string {
	declared := TypeNames[c.Type]
	if len(c.Size) > 0 {
		if c.Type == portable.Text {
			declared = "VARCHAR"
		}
		declared += "(" + strings.Join(lists.Map(c.Size, strconv.Itoa), ",") + ")"
	}
	if c.Django != "" {
		declared, c.Default = inDjango(c)
	}
	sql := strings.TrimSpace(syntax.Quote(c.Name) + " " + declared)
	if c.Type == portable.Padded {
		sql += " COLLATE RTRIM"
	}
	if c.NotNull && !c.Numbered { // The number comes only after the insert.
		sql += " NOT NULL"
	}
	if v, constant := c.Default.Value(); constant && v.Kind() == change.Text {
		sql += " DEFAULT " + syntax.Text(v.Bytes())
	} else if constant {
		sql += " DEFAULT " + v.String()
	} else if made, ok := generatedDefaults[c.Default.Made]; ok {
		sql += " DEFAULT (" + made + ")"
	} else if c.Default.Made == bareUUID {
		sql += " DEFAULT (replace(" + generatedDefaults[portable.UUID] + ", '-', ''))"
	} else if c.Default.Clock != nil {
		sql += " DEFAULT (" + clockSQL(*c.Default.Clock) + ")"
	}
	return sql
}

// djangoTypes are those by which Django's own migrations would declare the columns.
var djangoTypes = map[catalog.Meaning]string{
	catalog.UUID: "char(32)", catalog.Date: "date", catalog.TimeOfDay: "time", catalog.Timestamp: "datetime", catalog.Instant: "datetime",
	catalog.Interval: "bigint", catalog.MACAddress: "TEXT",
}

// inDjango returns the type and the default of a column that holds Django's spelling.
func inDjango(c portable.Column) (declared string, d portable.Default) {
	meaning := catalog.Meaning(c.Django)
	declared, d = djangoTypes[meaning], c.Default
	if _, isMoney := meaning.MoneyDecimals(); isMoney {
		declared = "TEXT"
	} else if declared == "" {
		declared = "decimal"
	}
	switch v, constant := d.Value(); {
	case constant:
		v, _ = spelling.ToDjango(meaning, v) // SQLite then rounds it, as it would Django's own.
		d = portable.Constant(v)
	case d.Made == portable.Instant:
		d.Made = portable.Timestamp
	case d.Made == portable.UUID:
		d.Made = bareUUID
	case d.Clock != nil && meaning == catalog.Instant:
		d.Clock = d.Clock.WithFormat(strings.TrimSuffix(d.Clock.Format, "+00:00"))
	}
	return declared, d
}
