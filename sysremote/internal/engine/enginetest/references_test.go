package enginetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// referring returns the first column of the rows of t whose first foreign key has these values.
func (s *site) referring(values ...change.Value) string {
	var found []string
	s.check(s.rows().Referring(s.table("t").ForeignKeys[0], values, func(r change.Row) error {
		found = append(found, r[0].String())
		return nil
	}))
	slices.Sort(found)
	return strings.Join(found, " ")
}

func (s *site) referred(values ...change.Value) string {
	return fmt.Sprint(must(s.rows().Referred(s.table("t").ForeignKeys[0], values)))
}

func TestDescribeGivesAForeignKeysActions(t *testing.T) {
	for clause, want := range map[string][2]catalog.Action{
		"":                                     {},
		"ON DELETE RESTRICT ON UPDATE CASCADE": {catalog.NoAction, catalog.Cascade},
		"ON DELETE SET NULL ON UPDATE SET DEFAULT": {catalog.SetNull, catalog.SetDefault},
	} {
		onSite(t, "CREATE TABLE t(id bigint PRIMARY KEY, up bigint REFERENCES t "+clause+")", func(s *site) {
			key := s.table("t").ForeignKeys[0]
			equal(s, [2]catalog.Action{key.OnDelete, key.OnUpdate}, want)
			equal(s, len(key.NullColumns), 0)
		})
	}
}

func TestSetNullOfSomeColumnsIsDescribedAndNeverEmptiesTheOthers(t *testing.T) {
	s := kinds[1].site(t, `CREATE TABLE p(tenant int, id int, PRIMARY KEY (tenant, id));
		CREATE TABLE t(v text, tenant int, up int, FOREIGN KEY (tenant, up) REFERENCES p ON DELETE SET NULL (up))`)
	equal(s, fmt.Sprint(s.table("t").ForeignKeys[0].NullColumns), "[2]")
	s.reading(func() {
		dump := must(s.Schema().Export(s.tables))
		equal(s, dump.Portable.Tables[1].ForeignKeys[0].OnDelete, "")
		equal(s, len(dump.Portable.Lacks), 1)
	})
}

func TestAForeignKeyIsFollowedBothWays(t *testing.T) {
	onSite(t, `CREATE TABLE local(id bigint PRIMARY KEY, a int, b text, UNIQUE (b, a)); INSERT INTO local VALUES(1, 5, 'x'), (2, 5, 'y');
		CREATE TABLE t(id bigint PRIMARY KEY, a bigint, b varchar(9), FOREIGN KEY (b, a) REFERENCES local(b, a));
		INSERT INTO t VALUES(10, 5, 'x'), (11, 5, 'x'), (20, 5, 'y'), (30, NULL, 'x')`, func(s *site) {
		look := func() {
			equal(s, s.referring(text("x"), num(5)), "10 11")
			equal(s, s.referred(text("y"), num(5)), "[2 5 'y']")
			for _, missing := range []change.Value{num(6), null, text("five"), change.Int(int64(1) << 40)} {
				equal(s, s.referring(text("x"), missing), "")
				equal(s, s.referred(text("x"), missing), "[]")
			}
		}
		s.reading(look)
		s.within(look)
	})
}

func TestAForeignKeyComparesAsItsParentDoes(t *testing.T) {
	for name, c := range map[string]struct {
		kind                    kind
		parent, child, children string
		value, spelt            change.Value
	}{
		"the parent's collation":  {kinds[0], "TEXT COLLATE NOCASE", "TEXT", "(1, 'a'), (2, 'A'), (3, 'b')", text("a"), text("A")},
		"not the child's":         {kinds[0], "TEXT", "TEXT COLLATE NOCASE", "(1, 'a'), (2, 'a'), (3, 'A')", text("a"), text("a")},
		"numbers in no type":      {kinds[0], "INTEGER", "", "(1, 7), (2, '7.0'), (3, '8')", num(7), text("7")},
		"numbers in a text":       {kinds[0], "INT", "TEXT", "(1, 7), (2, '07'), (3, 'x')", num(7), text("07")},
		"a text in numbers":       {kinds[0], "TEXT", "", "(1, 7), (2, '7'), (3, 7.0)", text("7"), num(7)},
		"a parent without a type": {kinds[0], "", "", "(1, 7), (2, 7.0), (3, '7')", num(7), change.Float(7)},
		"padded text":             {kinds[1], "char(3)", "text", "(1, 'a'), (2, 'a '), (3, NULL)", text("a  "), text("a")},
		"another collation":       {kinds[1], `text COLLATE "C"`, `text COLLATE "POSIX"`, "(1, 'a'), (2, 'a'), (3, NULL)", text("a"), text("a")},
		"another scale":           {kinds[1], "numeric", "numeric(5,2)", "(1, 7), (2, 7.0), (3, NULL)", num(7), text("7.00")},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.kind.site(t, fmt.Sprintf("CREATE TABLE p(k %s PRIMARY KEY); CREATE TABLE t(id bigint PRIMARY KEY, up %s REFERENCES p);"+
				"INSERT INTO p VALUES(%s);", c.parent, c.child, c.value)+series(3000)+"INSERT INTO t(id) SELECT i + 9 FROM n")
			if c.kind.name == "sqlite" {
				c.children += "; PRAGMA foreign_keys = ON"
				s.app.SetMaxOpenConns(1)
				s.write("PRAGMA foreign_keys = OFF")
			}
			s.write("INSERT INTO t VALUES" + c.children)
			s.within(func() {
				for range 40 { // Enough for the engine to make an index of its own.
					equal(s, s.referring(c.value), "1 2")
				}
				equal(s, s.referred(c.spelt), fmt.Sprint(row(c.value)))
			})
		})
	}
}

func TestReferringKeepsUpWithWrites(t *testing.T) {
	const rows = 3000
	for name, table := range map[string]string{
		"a key":    "(id INTEGER PRIMARY KEY, up bigint REFERENCES p)",
		"no key":   "(id bigint, up bigint REFERENCES p)",
		"no rowid": "(id bigint PRIMARY KEY, up bigint REFERENCES p) WITHOUT ROWID",
		"an index": "(id bigint PRIMARY KEY, up bigint REFERENCES p); CREATE INDEX by_parent ON t(up)",
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(t *testing.T, k kind) {
				definition := table
				if k.name != "sqlite" {
					definition = strings.TrimSuffix(table, " WITHOUT ROWID")
				}
				s := k.site(t, "CREATE TABLE p(id bigint PRIMARY KEY); CREATE TABLE t"+definition+";"+
					series(rows)+"INSERT INTO p SELECT i FROM n;"+series(rows)+"INSERT INTO t SELECT i, i FROM n")
				identity := func(id, up int) change.Row { return s.table("t").Identity(row(num(id), num(up))) }
				s.within(func() {
					for i := 1; i < 120; i += 3 {
						equal(s, s.referring(num(i)), fmt.Sprint(i))
						must(s.rows().Delete(identity(i, i)))
						must(s.rows().Update(identity(i+1, i+1), row(num(-i), num(i))))
						must(s.rows().Insert(row(num(rows+i), num(i))))
						equal(s, s.referring(num(i)), fmt.Sprint(-i, rows+i))
						equal(s, s.referring(num(i+1)), "")
					}
					var many []change.Change
					for i := range 100 {
						many = append(many, insert(num(2*rows+i), num(2)))
					}
					must(s.Apply(s.table("t"), many))
					equal(s, len(strings.Fields(s.referring(num(2)))), len(many))
				})
				s.write("INSERT INTO t VALUES(0, 5)")
				s.within(func() { equal(s, s.referring(num(5)), "0") })
			})
		})
	}
}
