package sysremote_test

import (
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

func TestARetryKeepsWhatWasWrittenSince(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable + "; INSERT INTO t VALUES(1, ''), (2, '')")
	hq.write("UPDATE t SET v = 'january'")
	shop.write("UPDATE t SET v = 'february'")
	n.settle()
	hq.write("UPDATE t SET v = 'june' WHERE id = 1")
	n.must(hq.retryAll())
	n.everywhere("t", "1 january; 2 january")
	n.equal(hq.lost(), "conflict from hq: v = 'june'")
	n.must(hq.retryAll())
	n.everywhere("t", "1 june; 2 january")
	n.equal(hq.lost(), "")
}

func TestExceptionsArePickedAndEdited(t *testing.T) {
	const schema = "CREATE TABLE t(id int PRIMARY KEY, code text UNIQUE, price numeric(30, 2), ok boolean)"
	for name, top := range map[string]func(*net) *site{
		"sqlite":   func(n *net) *site { return n.top(schema, sysremote.Setup{}) },
		"postgres": func(n *net) *site { return n.postgres("hq", schema).top() },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := top(n)
			shop := hq.extract("shop")
			for _, code := range []string{"1", "2", "3"} {
				n.Sleep(time.Hour)
				hq.write("INSERT INTO t(id, code) VALUES(" + code + ", '" + code + "')")
				shop.write("INSERT INTO t(id, code) VALUES(1" + code + ", '" + code + "')")
				n.settle()
			}
			n.equal(shop.overview(time.Hour).Undone, []sysremote.Undone{
				{Table: "t", Rows: 3, Last: n.now, Remedy: "To see what it still holds, run at hq: dbremote exceptions"},
			})

			oldest := sysremote.ExceptionFilter{From: "SHOP", Before: n.now.Add(-90 * time.Minute)}
			for set, refusal := range map[string]string{
				"code=x": "not one literal", "code='a'; DROP TABLE t": "not one literal", "code": "not COLUMN=LITERAL", "cod=1": "no column cod",
			} {
				_, err := hq.RetryMatching(n.Context(), oldest, set)
				n.refused(err, refusal)
			}
			count, err := hq.RetryMatching(n.Context(), oldest, `"code" = 'it''s'`, "price=-2.5", "ok=TRUE")
			n.equal([]any{count, err}, "[1 <nil>]")
			n.everywhere("(SELECT code, CAST(price AS real), CAST(ok AS int) FROM t WHERE id = 11) AS edited", "it's -2.5 1")

			for _, step := range []struct {
				table string
				count int
			}{{"other", 0}, {"t", 2}} {
				count, err = hq.DiscardMatching(n.Context(), sysremote.ExceptionFilter{Table: step.table})
				n.equal([]any{count, err}, []any{step.count, nil})
			}
		})
	}
}
