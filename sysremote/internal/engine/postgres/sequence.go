package postgres

import (
	"math"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// sequences reads and moves the sequences of tables' keys.
type sequences struct{ db *database }

// A sequence is the one from which a table picks its ids.
type sequence struct {
	name string
	// last is the number that the next id follows, and highest the greatest id in the table.
	last, highest, limit, step int64
}

// find returns nil if the table has no sequence. Each run asks this of every table with
// global keys, so it does without a tableInfo.
func (q sequences) find(table *catalog.Table) (*sequence, error) {
	if !table.AutoKey || len(table.Key) != 1 {
		return nil, nil
	}
	name, key := ddl.QuotedName(table), table.Columns[table.Key[0]].Name
	found, err := q.db.main.query(`SELECT seqrelid::regclass, seqmax, seqincrement FROM pg_attribute, pg_sequence
		WHERE attrelid = to_regclass($1) AND attname = $2::text AND seqrelid = ANY (CASE WHEN attidentity <> ''
			THEN ARRAY[pg_get_serial_sequence($1, $2)::regclass::oid]
			ELSE ARRAY(SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
				WHERE adrelid = attrelid AND adnum = attnum AND refclassid = 'pg_class'::regclass) END)`, name, key)
	if len(found) == 0 {
		return nil, err
	}
	number := func(text string) int64 { n, _ := strconv.ParseInt(text, 10, 64); return n } // NULL is 0.
	c := &sequence{name: found[0][0], limit: number(found[0][1]), step: number(found[0][2])}
	highest := "(SELECT max(" + quote(key) + ") FROM " + name + ")"
	now, err := q.db.main.unprepared("SELECT last_value - (NOT is_called)::int, " + highest + " FROM " + c.name)
	if err != nil {
		return nil, err
	}
	c.last, c.highest = number(string(now[0][0])), number(string(now[0][1]))
	return c, nil
}

// Sequence counts in the ids that came from other sites, which the commit makes the sequence follow.
func (s schema) Sequence(table *catalog.Table) (highest int64, movable bool, err error) {
	c, err := s.db.sequences.find(table)
	if c == nil {
		return 0, false, err
	}
	if s.db.tx.writing && c.highest > c.last {
		s.db.tx.autoKeyed[table.Name] = table
	}
	return max(c.last, c.highest), c.step > 0 && (!table.GlobalKeys || s.db.sequences.checkForGlobalKeys(table, c) == nil), nil
}

// OwnSequence changes nothing: to widen a column rewrites the table, and is the application's decision.
func (s schema) OwnSequence(table *catalog.Table) error {
	c, err := s.db.sequences.find(table)
	if err != nil {
		return err
	}
	if c == nil {
		return s.db.server.errorf("table %s does not pick its own ids; "+
			"only a table whose key is a serial or an identity column does", table.Name)
	}
	return s.db.sequences.checkForGlobalKeys(table, c)
}

func (q sequences) checkForGlobalKeys(table *catalog.Table, c *sequence) error {
	key, widen := table.Columns[table.Key[0]], "ALTER SEQUENCE "+c.name+" AS bigint NO MAXVALUE INCREMENT 1;"
	switch {
	case key.Type == "smallint" || key.Type == "integer":
		return q.db.server.errorf("global keys leap, and need 64 bits, but the column %s of %s is %s. "+
			"To mend it, run this, and widen the columns that refer to it: ALTER TABLE %s ALTER COLUMN %s TYPE bigint; %s",
			key.Name, table.Name, key.Type, ddl.QuotedName(table), quote(key.Name), widen)
	case c.limit != math.MaxInt64 || c.step != 1:
		return q.db.server.errorf("global keys need a sequence that counts by 1 through all 64 bits, and that of %s does not. "+
			"To mend it, run: %s", table.Name, widen)
	}
	return nil
}

// SetSequence only moves forward, as a sequence is not rolled back and the application may be drawing from it.
func (s schema) SetSequence(table *catalog.Table, highest int64) error {
	c, err := s.db.sequences.find(table)
	if err != nil {
		return err
	}
	if c == nil {
		return s.OwnSequence(table)
	}
	return s.db.sequences.advance(c, highest)
}

// maxDraws is up to how far a sequence is moved by drawing from it. The application could pass
// a near number just before it is set, and would then be given the same ids twice.
const maxDraws = 2000

func (q sequences) advance(c *sequence, to int64) (err error) {
	if to = min(to, c.limit); to <= c.last || c.step < 0 {
		return nil
	}
	if leap := to - c.last; leap > 0 && leap <= maxDraws && c.limit-to > maxDraws {
		_, err = q.db.main.value("SELECT 1 FROM generate_series(1, $2::int) WHERE nextval($1::text::regclass) >= $3 LIMIT 1",
			c.name, strconv.FormatInt(leap, 10), strconv.FormatInt(to, 10))
	} else {
		_, err = q.db.main.value("SELECT setval($1::text::regclass, $2) FROM "+c.name+" WHERE last_value <= $2", c.name,
			strconv.FormatInt(to, 10))
	}
	return err
}

// advanceAll keeps the application from being given an id that a replicated row has taken.
func (q sequences) advanceAll() error {
	for _, table := range q.db.tx.autoKeyed {
		c, err := q.find(table)
		if c != nil {
			err = q.advance(c, c.highest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q sequences) undoLeap(leap engine.CounterLeap) error {
	err := q.db.main.withSavepoint(func() error {
		c, err := q.find(leap.Table)
		if c == nil || c.last != leap.To || c.step != 1 {
			return err
		}
		// This changes nothing, but keeps the application from drawing an id, and lets a rollback undo setval.
		if err := q.db.main.exec("ALTER SEQUENCE " + c.name + " INCREMENT 1"); err != nil {
			return err
		}
		if c, err = q.find(leap.Table); c == nil || c.last != leap.To {
			return err
		}
		_, err = q.db.main.value(`SELECT setval(seqrelid, greatest($2, seqstart), $2 >= seqstart)
			FROM pg_sequence WHERE seqrelid = $1::text::regclass`, c.name, strconv.FormatInt(max(leap.From, c.highest), 10))
		return err
	})
	if hasCode(err, codeNoRight) {
		return nil // The sequence is another user's, and one that stays ahead does no harm.
	}
	return err
}
