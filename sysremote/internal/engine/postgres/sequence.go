package postgres

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// sequences reads and moves the application's sequences.
type sequences struct{ db *database }

func (db *database) Counters() engine.Counters { return db.sequences }

// A sequenceName finds a sequence: by the column that draws from it, or else by its own name.
type sequenceName struct{ name, column string }

// find returns nil if there is no such sequence that the user may move.
func (q sequences) find(n catalog.TableCounter) (*ddl.Sequence, error) {
	if q.db.tx.sequences == nil {
		all, err := ddl.New(q.db.main.conn).Sequences()
		if err != nil {
			return nil, q.db.server.explain(err)
		}
		q.db.tx.sequences = map[sequenceName]*ddl.Sequence{}
		for _, s := range all {
			if !s.Movable {
				continue
			}
			q.db.tx.sequences[sequenceName{name: s.Name}] = s
			for _, u := range s.Users {
				if u.Draws {
					q.db.tx.sequences[sequenceName{u.TableName(), u.Column}] = s
				}
			}
		}
	}
	if n.Table == nil {
		return q.db.tx.sequences[sequenceName{name: n.Name}], nil
	}
	return q.db.tx.sequences[sequenceName{n.Table.Name, n.ColumnName()}], nil
}

// mustFind is find for a sequence that is about to be moved.
func (q sequences) mustFind(n catalog.TableCounter) (*ddl.Sequence, error) {
	s, err := q.find(n)
	if s == nil && err == nil {
		err = q.db.server.errorf("a sequence is gone, or the user may no longer move it; grant %s SELECT and UPDATE on the sequences",
			q.db.server.user())
	}
	return s, err
}

func (q sequences) Describe() ([]engine.Sequence, error) {
	described, err := ddl.New(q.db.main.conn).DescribeSequences()
	return described, q.db.server.explain(err)
}

func (q sequences) Export(dump engine.SchemaDump, names []string) (engine.SchemaDump, error) {
	dump, err := ddl.New(q.db.main.conn).ExportSequences(dump, names)
	return dump, q.db.server.explain(err)
}

// Prepare changes nothing: a sequence can be moved as it is.
func (sequences) Prepare(catalog.TableCounter) error { return nil }

// sign turns a sequence's numbers into ones that count up, and back.
func sign(s *ddl.Sequence) int64 { return max(min(s.Step, 1), -1) }

// lastSQL selects the number that a sequence's next will follow.
func lastSQL(s *ddl.Sequence) string {
	return fmt.Sprintf("greatest(least(last_value::numeric * %d - (NOT is_called)::int, %d), %d) FROM %s",
		sign(s), int64(math.MaxInt64), int64(-math.MaxInt64), s.Name)
}

// readAtOnce is how many sequences one query reads. The server's time and stack grow with the terms of a UNION.
const readAtOnce = 200

// Read is asked of every counter after each transaction that applies rows, so it reads many in one round trip.
func (q sequences) Read(list []catalog.TableCounter) ([]engine.Position, error) {
	positions := make([]engine.Position, len(list))
	var queries []string
	for i, n := range list {
		s, err := q.find(n)
		if err != nil {
			return nil, err
		}
		if s != nil {
			positions[i] = engine.Position{Max: s.Max, Movable: true, Written: n.Table != nil && q.db.tx.counted[n.Table.Name] != nil}
			queries = append(queries, fmt.Sprintf("SELECT %d, %s", i, lastSQL(s)))
		}
		if len(queries) == 0 || len(queries) < readAtOnce && i < len(list)-1 {
			continue
		}
		rows, err := q.db.main.unprepared(strings.Join(queries, " UNION ALL "))
		if queries = nil; err != nil {
			return nil, err
		}
		for _, row := range rows {
			positions[number(row[0])].Last = number(row[1])
		}
	}
	return positions, nil
}

func (q sequences) Highest(n catalog.TableCounter, limit int64) (highest int64, found bool, err error) {
	s, err := q.find(n)
	if s == nil {
		return 0, false, err
	}
	query := "SELECT max(%[1]s) FROM %[2]s WHERE %[1]s <= (%[3]d)::int8"
	if s.Step < 0 {
		query = "SELECT -min(%[1]s)::int8 FROM %[2]s WHERE %[1]s >= -(%[3]d)::int8"
	}
	rows, err := q.db.main.unprepared(fmt.Sprintf(query, quote(n.ColumnName()), ddl.QuotedName(n.Table), limit))
	if err != nil {
		return 0, false, err
	}
	return number(rows[0][0]), rows[0][0] != nil, nil
}

// maxDraws is up to how far a sequence is moved by drawing from it. The application could pass
// a near number just before it is set, and would then be given the same ids twice.
const maxDraws = 2000

// Set keeps to the numbers that the sequence would have given by itself.
func (q sequences) Set(n catalog.TableCounter, last int64) error {
	s, err := q.mustFind(n)
	if err != nil {
		return err
	}
	now, err := q.db.main.unprepared("SELECT last_value, " + lastSQL(s))
	if err != nil {
		return err
	}
	value, from, step := number(now[0][0])*sign(s), number(now[0][1]), s.Step*sign(s)
	if last = min(last, s.Max); last <= from {
		return nil
	}
	if short := ((value%step-last%step)%step + step) % step; short <= s.Max-last {
		last += short
	}
	if leap := last - from; leap > 0 && leap/step <= maxDraws && (s.Max-last)/step > maxDraws {
		_, err = q.db.main.value("SELECT 1 FROM generate_series(0, $2::int) WHERE nextval($1::text::regclass) * $4::int8 >= $3 LIMIT 1",
			s.Name, strconv.FormatInt(leap/step, 10), strconv.FormatInt(last, 10), strconv.FormatInt(sign(s), 10))
		return err
	}
	_, err = q.db.main.unprepared(fmt.Sprintf("SELECT setval(%d::regclass, %d) FROM %s WHERE last_value::numeric * %d <= %d",
		s.OID, last*sign(s), s.Name, sign(s), last))
	return err
}

func (q sequences) Draw(key catalog.TableCounter) (int64, error) {
	s, err := q.mustFind(key)
	if err != nil {
		return 0, err
	}
	id, err := q.db.main.value("SELECT nextval($1::text::regclass)", s.Name)
	return number(id), err
}

// advanceAll keeps the application from being given an id that a replicated row has taken. Global keys see to that themselves.
func (q sequences) advanceAll() error {
	for _, table := range q.db.tx.counted {
		if table.GlobalKeys || !table.AutoKey || len(table.Key) != 1 {
			continue
		}
		highest, found, err := q.Highest(table.KeyCounter(), math.MaxInt64)
		if found {
			err = q.Set(table.KeyCounter(), highest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q sequences) undoLeap(leap engine.CounterLeap) error {
	if !leap.Table.AutoKey || len(leap.Table.Key) != 1 {
		return nil
	}
	key := leap.Table.KeyCounter()
	standsStill := func() (bool, error) {
		at, err := q.Read([]catalog.TableCounter{key})
		return err == nil && at[0].Last == leap.To, err
	}
	err := q.db.main.withSavepoint(func() error {
		s, err := q.find(key)
		if s == nil || s.Step != 1 {
			return err
		}
		if still, err := standsStill(); !still {
			return err
		}
		// This changes nothing, but keeps the application from drawing an id, and lets a rollback undo setval.
		if err := q.db.main.exec("ALTER SEQUENCE " + s.Name + " INCREMENT 1"); err != nil {
			return err
		}
		if still, err := standsStill(); !still {
			return err
		}
		highest, _, err := q.Highest(key, s.Max)
		if err != nil {
			return err
		}
		_, err = q.db.main.value(`SELECT setval(seqrelid, greatest($2, seqstart), $2 >= seqstart)
			FROM pg_sequence WHERE seqrelid = $1::text::regclass`, s.Name, strconv.FormatInt(max(leap.From, highest), 10))
		return err
	})
	if hasCode(err, codeNoRight) {
		return nil // The sequence is another user's, and one that stays ahead does no harm.
	}
	return err
}
