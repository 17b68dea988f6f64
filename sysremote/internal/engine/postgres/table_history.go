package postgres

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// A tableHistory is one captured table as Install found it, and as it is now. The server
// knows a table by its oid and a column by its number, whatever they are called.
type tableHistory struct {
	// oid is 0 if the database has since been restored from a dump, which numbers everything anew.
	oid      uint32
	was, now definition
	// signature is empty once Read has come upon a change that it could not pass on.
	signature     string
	deferrableKey bool
}

// A definition has no columns if its table is gone.
type definition struct {
	// Columns are those that the server's log has, in its order.
	Columns []attribute
	// Numbered counts all columns that it has ever had.
	Numbered  int
	Generated []ddl.Generated
	// Rules are the constraints, other than NOT NULL, by which a remote would refuse a row.
	Rules []string
	// Labels are the oids of the enum values that its columns can hold.
	Labels []string
}

type attribute struct {
	Number int
	Name   string
	Type   uint32
	// Modifier is the type's length or precision.
	Modifier int32
	NotNull  bool
	// Version changes with anything about the column, even if that is then changed back.
	Version string
}

const (
	// databaseIdentitySQL tells this database from any that is restored from a dump of it.
	databaseIdentitySQL = `concat_ws(' ', (SELECT system_identifier FROM pg_control_system()),
		(SELECT oid FROM pg_database WHERE datname = current_database()), '` + installedTable + `'::regclass::oid)`
	// loggedSQL is true of the columns that the server's log has.
	loggedSQL = `attnum > 0 AND NOT attisdropped AND (attgenerated = '' OR attgenerated = 's' AND ` + logsGeneratedSQL + `)`
	// definitionSQL is about the table whose oid is id.
	definitionSQL = `(SELECT json_build_object('numbered', relnatts,
		'columns', (SELECT json_agg(json_build_object('number', attnum, 'name', attname, 'type', atttypid::int8, 'modifier', atttypmod,
			'notnull', attnotnull, 'version', xmin::text) ORDER BY attnum) FROM pg_attribute WHERE attrelid = id AND ` + loggedSQL + `),
		'generated', (SELECT json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod),
			'expression', pg_get_expr(adbin, adrelid)))
			FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = id AND attgenerated <> ''),
		'rules', ARRAY(` + typesSQL + `SELECT k.oid::text FROM pg_constraint k WHERE contype IN ('c', 'x')
				AND (conrelid = id OR contypid IN (SELECT type FROM used))
			UNION ALL SELECT md5(concat(indkey, indexprs, indpred)) FROM pg_index WHERE indrelid = id AND indisunique AND indisvalid),
		'labels', ARRAY(` + typesSQL + `SELECT e.oid::text FROM used JOIN pg_enum e ON enumtypid = type))
		FROM pg_class c WHERE c.oid = id)`
)

// histories returns each captured table's, by the name that Install was given.
func (c *capture) histories() (map[string]*tableHistory, error) {
	if state, err := c.load(); err != nil || !state.exists {
		return nil, err
	}
	rows, err := c.db.main.query(`SELECT name, id, signature, coalesce((SELECT NOT indimmediate ` + keyIndexSQL + `), false),
		definition, coalesce(` + definitionSQL + `, '{}')
		FROM ` + installedTable + `, LATERAL (SELECT CASE era WHEN ` + databaseIdentitySQL + ` THEN relation::oid ELSE 0 END) given(id)`)
	histories := map[string]*tableHistory{}
	for _, row := range rows {
		h := &tableHistory{oid: parseOID(row[1]), signature: row[2], deferrableKey: row[3] == sqlTrue}
		for i, d := range []*definition{&h.was, &h.now} {
			if err := json.Unmarshal([]byte(row[4+i]), d); err != nil {
				return nil, fmt.Errorf("%s is damaged: %w", installedTable, err)
			}
		}
		histories[row[0]] = h
	}
	return histories, err
}

// recorded returns a table's definition as Install found it, or nil.
func (c *capture) recorded(table *catalog.Table) (d *definition, err error) {
	if state, err := c.load(); err != nil || !state.exists {
		return nil, err
	}
	text, err := c.db.main.value("SELECT definition FROM "+installedTable+" WHERE name = $1", table.Name)
	if text != "" {
		err = json.Unmarshal([]byte(text), &d)
	}
	return d, err
}

// survivor returns what has become of a column, and false if it was dropped.
func (h *tableHistory) survivor(was attribute) (attribute, bool) {
	if at := slices.IndexFunc(h.now.Columns, func(a attribute) bool { return a.Number == was.Number }); at >= 0 {
		return h.now.Columns[at], true
	}
	return attribute{}, false
}

func named(columns []attribute, name string) int {
	return slices.IndexFunc(columns, func(a attribute) bool { return a.Name == name })
}

func sameNames(a, b []attribute) bool {
	return slices.EqualFunc(a, b, func(a, b attribute) bool { return a.Name == b.Name })
}

// changes reports whether any column has left its place, and whether any that is still there was touched, or even renamed.
func (h *tableHistory) changes() (shifted, touched, renamed bool) {
	for i, was := range h.was.Columns {
		now, survives := h.survivor(was)
		shifted = shifted || !survives || i >= len(h.now.Columns) || h.now.Columns[i] != now
		touched, renamed = touched || survives && now != was, renamed || survives && now.Name != was.Name
	}
	return shifted, touched, renamed
}

// ambiguous reports whether other columns may for a while have had the very names by which locateColumns goes.
func (h *tableHistory) ambiguous() bool {
	shifted, touched, _ := h.changes()
	return shifted && touched && h.now.Numbered > h.was.Numbered
}

// locateColumns finds each column that Install saw among those of a row in the log, or at -1. The log
// has only their names at that moment, and several changes may lie on either side of it.
// It reports false if the names leave any doubt, other than that of being ambiguous.
func (h *tableHistory) locateColumns(logged []attribute) (places []int, sure bool) {
	shifted, touched, renamed := h.changes()
	before, after := sameNames(logged, h.was.Columns), sameNames(logged, h.now.Columns)
	if shifted && renamed && before && after {
		return nil, false
	}
	for i, was := range h.was.Columns {
		now, survives := h.survivor(was)
		at := named(logged, was.Name)
		switch {
		case !shifted: // New columns come last, so it has kept its place under any name.
			if i >= len(logged) || now == was && at != i {
				return nil, false
			}
			at = i
		case !touched || before:
		case !after:
			return nil, false
		case survives:
			at = named(logged, now.Name)
		case slices.ContainsFunc(h.was.Columns, func(other attribute) bool { heir, _ := h.survivor(other); return heir.Name == was.Name }):
			at = -1
		}
		if at < 0 && survives {
			return nil, false
		}
		places = append(places, at)
	}
	return places, true
}

// constraintsLifted reports whether the log may have rows that the table, as it was, would not take or could not find.
func (h *tableHistory) constraintsLifted(keyed bool) bool {
	lostRule, gainedLabel := !subset(h.was.Rules, h.now.Rules), !subset(h.now.Labels, h.was.Labels)
	return lostRule || gainedLabel || slices.ContainsFunc(h.was.Columns, func(was attribute) bool {
		now, survives := h.survivor(was)
		if !survives {
			return was.NotNull || !keyed
		}
		// Whatever else has touched it may have lifted NOT NULL for a while.
		onlyRenamed := now.Name != was.Name && now.Type == was.Type && now.Modifier == was.Modifier && now.NotNull == was.NotNull
		return now != was && !onlyRenamed
	})
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(member string) bool { return !slices.Contains(all, member) })
}
