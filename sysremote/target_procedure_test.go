package sysremote_test

import (
	"fmt"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// procedure returns a procedure p over some columns. It notes each call that it lets through, then runs
// more statements, and gives the result of an expression. Parameters are written as :name.
func (n targetNet) procedure(columns, result, more string) string {
	note := "INSERT INTO calls(call) VALUES(:operation || ' ' || :suppression_ind || ' ' || coalesce(CAST(:xid AS text), '-') || '>' || :id || ' ' || coalesce(:a, '-'));"
	if n.served {
		return strings.ReplaceAll(fmt.Sprintf(`CREATE TABLE IF NOT EXISTS calls(n serial, call text);
			CREATE OR REPLACE PROCEDURE p(INOUT operation int, suppression_ind text, src_commit_lsn pg_lsn, src_trans_time timestamp, xid int, id int, %s text)
			LANGUAGE plpgsql AS $$ #variable_conflict use_column
			DECLARE result int = %s; BEGIN IF result = 0 THEN %s %s END IF; operation = result; END $$;`,
			strings.ReplaceAll(columns, ",", " text,"), result, note, more), ":", "p.")
	}
	return strings.ReplaceAll(fmt.Sprintf(`CREATE TABLE IF NOT EXISTS calls(n integer PRIMARY KEY, call text); DROP VIEW IF EXISTS p;
		CREATE VIEW p(operation, suppression_ind, src_commit_lsn, src_trans_time, Xid, id, %s) AS SELECT 0, 0, 0, 0, 0, 0, 0%s;
		CREATE TRIGGER body INSTEAD OF INSERT ON p BEGIN %s %s
			SELECT CASE %s WHEN 0 THEN 0 WHEN 1 THEN RAISE(ABORT, '+1') WHEN 100 THEN RAISE(ABORT, '+100') ELSE RAISE(FAIL, '7') END; END;`,
		columns, strings.Repeat(", 0", strings.Count(columns, ",")), note, more, result), ":", "new.")
}

func (s *site) calls() string {
	defer s.write("DELETE FROM calls")
	return s.query("SELECT call FROM calls ORDER BY n")
}

const (
	asProcedure = "NAME p TYPE STOREDPROC"
	// contrary says that the row exists, or that it does not, as the column b tells it to.
	contrary = "CASE WHEN :b = 'exists' AND :operation IN (16, 128) THEN 1 WHEN :b = 'missing' AND :operation <> 16 THEN 100 ELSE 0 END"
	clashing = `INSERT INTO t VALUES(1, 'a', 'exists'); UPDATE t SET id = 2; UPDATE t SET b = 'missing'; UPDATE t SET id = 3; DELETE FROM t;
		INSERT INTO t VALUES(4, 'last', '')`
)

func TestProcedureIsCalledForEachChange(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(twoPeople, asProcedure, n.procedure("b, a", "0", ""))
		n.equal(shop.calls(), "16 000 ->1 a; 16 000 ->2 c")
		hq.then("UPDATE t SET a = 'x' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2; DELETE FROM t WHERE id = 1")
		hq.order(resync)
		n.equal(shop.calls(), "32 000 1>1 x; 128 000 2>3 c; 64 000 1>1 x")
	})
}

func TestProcedureResultsUnderEachConflictAction(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(people, asProcedure, n.procedure("a, b", contrary, ""))
		hq.then(clashing)
		n.equal(shop.calls(), "32 000 1>1 a; 32 000 2>2 a; 16 000 ->2 a; 16 000 ->3 a; 16 000 ->4 last")
		hq.admin(alterTarget + "CONFLICT ACTION IGNORE")
		hq.then("DELETE FROM t;" + clashing)
		n.equal(shop.calls(), "64 000 4>4 last; 16 000 ->4 last")
		n.equal(len(shop.exceptions()), 4)
		hq.admin(alterTarget + "CONFLICT ACTION STOP")
		hq.write("INSERT INTO t VALUES(5, 'e', 'exists')")
		hq.send()
		shop.receive()
		n.refused(shop.stopped(), "the procedure p for table t has a row with the key already (an insert of id = 5)")
		shop.then(n.procedure("a, b", "0", ""))
		n.equal(shop.calls(), "16 000 ->5 e")
	})
}

func TestProcedureThatMisbehavesHoldsOnlyItsChange(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(people, asProcedure, n.procedure("a, b", "CASE :a WHEN 'nonsense' THEN 7 WHEN 'misplaced' THEN 100 WHEN 'null' THEN NULL ELSE 0 END", n.pick(
			"SELECT RAISE(ROLLBACK, 'undo all') WHERE :a = 'ends'; SELECT RAISE(ABORT, 'no good') WHERE :a = 'fails';",
			"IF :a = 'ends' THEN COMMIT; ELSIF :a = 'fails' THEN RAISE 'no good'; END IF;")))
		hq.then("INSERT INTO t(a) VALUES('first'), ('ends'), ('fails'), ('nonsense'), ('misplaced'), ('null'), ('last')")
		n.equal(shop.calls(), "16 000 ->1 first; 16 000 ->7 last")
		for i, want := range []string{n.pick("undo all", "invalid transaction termination"), "no good", "the result 7", "100", "the result"} {
			n.refused(fmt.Errorf("%s", shop.exceptions()[i].Reason), want)
		}
		hq.then("UPDATE t SET a = 'newer' WHERE id = 2; DELETE FROM t WHERE id = 3")
		shop.write(n.procedure("a, b", "0", "") + "DELETE FROM calls")
		n.must(shop.Retry(n.Context(), 1, 2, 3))
		n.equal(shop.calls(), "16 000 ->2 ends; 16 000 ->3 fails; 16 000 ->4 nonsense; 32 000 2>2 newer; 64 000 3>3 fails")
	})
}

func TestProcedureThatRollsBackByAConstraintStopsThePeer(t *testing.T) {
	n := targetNet{net: newNet(t)}
	hq, shop := n.targeted(people, asProcedure, "CREATE TABLE once(a UNIQUE ON CONFLICT ROLLBACK);"+n.procedure("a, b", "0", "INSERT INTO once VALUES(:a);"))
	hq.write("INSERT INTO t(a) VALUES('x'), ('x')")
	hq.send()
	shop.receive()
	n.refused(shop.stopped(), "it has ended the agent's transaction")
	shop.then("DROP TABLE once; CREATE TABLE once(a)")
	n.equal(shop.calls(), "16 000 ->1 x; 16 000 ->2 x")
}

func TestProcedureWithOtherParametersIsRefused(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq := n.head(twoPeople, asProcedure)
		for columns, want := range map[string]string{"a": "it has no parameter b", "a, b, c": "its parameter c has no source"} {
			_, err := hq.Extract(n.Context(), "shop", n.remote(n.procedure(columns, "0", "")).path, sysremote.Extraction{})
			n.refused(err, want)
		}
	})
}

const withStock = people + "CREATE TABLE stock(id integer PRIMARY KEY, v text); INSERT INTO stock VALUES(1, 'start');"

func TestProcedureSeesOtherTablesAsOfItsChange(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(withStock, asProcedure, n.procedure("a, b", "0", "INSERT INTO calls(call) SELECT v FROM stock;"))
		hq.then("UPDATE stock SET v = 'one'; INSERT INTO t(a) VALUES('x'); UPDATE stock SET v = 'two'; INSERT INTO t(a) VALUES('y'); UPDATE stock SET v = 'three'")
		n.equal(shop.calls(), "16 000 ->1 x; one; 16 000 ->2 y; two")
	})
}

func TestProcedureMayNotWriteACopy(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(withStock, asProcedure, n.procedure("a, b", "0", ""))
		shop.write(n.procedure("a, b", "0", "UPDATE stock SET v = :a;"))
		hq.write("INSERT INTO t(a) VALUES('x')")
		hq.send()
		shop.receive()
		n.refused(shop.stopped(), "it writes to stock")
		shop.has("stock", "1 start")
	})
}

func TestTargetsAtAMiddleSite(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq := n.head(withStock+"CREATE TABLE c(id integer PRIMARY KEY, v text)", asProcedure)
		hq.admin("CREATE TARGET FOR shop TABLE stock EXPRESSION ('upper(:v)' TARGET loud); CREATE TARGET FOR shop TABLE c NAME h TYPE CCD CONDENSED")
		shop := hq.extractInto(n.remote(n.procedure("a, b", "0", "")), sysremote.Extraction{}).reopen(nil)
		till := shop.extract("till")
		hq.then("INSERT INTO stock VALUES(2, 'x'); INSERT INTO t(a) VALUES('y'); UPDATE stock SET id = 3 WHERE id = 1; INSERT INTO c VALUES(1, 'z')")
		hq.then("DELETE FROM c")
		till.has("stock", "2 x X; 3 start START")
		till.has("(SELECT call FROM calls) called", "16 000 ->1 y")
		n.equal(till.recorded("id, v"), "D 1 z")
		till.then("UPDATE stock SET v = 'from below'")
		n.equal(shop.query("SELECT DISTINCT v FROM stock")+"|"+hq.query("SELECT v FROM stock"), "from below|x; start")
	})
}
