package postgres

import (
	"fmt"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// restoredSQL gives the transaction with which the table's restore had ended, if that is later than the
// agent's last capture. A copied database is made after all its rows. A dump makes the publication after
// them too, unless it is restored by several jobs, and an index in any case.
const restoredSQL = `SELECT made FROM (
		SELECT xmin AS made FROM pg_database WHERE datname = current_database()
		UNION ALL SELECT xmin FROM pg_publication WHERE pubname = $1
		UNION ALL SELECT xmin FROM pg_index WHERE indrelid = $2::regclass) m, ` + stateTable + ` c
	WHERE age(made) >= 0 AND age(made) < age(c.xmin) AND EXISTS (
		SELECT FROM pg_database d, pg_publication p WHERE d.datname = current_database() AND p.pubname = $1
		AND (p.oid <> c.publication OR age(d.xmin) BETWEEN 0 AND age(c.xmin)))
	ORDER BY age(made) LIMIT 1`

func (c *capture) SinceRestore(table *catalog.Table, each func(change.Row, bool) error) (known bool, err error) {
	state, err := c.load()
	if err != nil || state.intact || !state.exists {
		return false, err
	}
	r := c.db.rows(table)
	s, err := r.info()
	if err != nil {
		return false, err
	}
	restored, err := r.db.main.value(restoredSQL, ourName, s.name)
	if err != nil {
		return false, err
	}
	scan := func(where string, certain bool) error {
		return r.scan(" WHERE "+where, nil, func(row change.Row) error { return each(row, certain) })
	}
	after := func(xid string) string { return "age(t.xmin) BETWEEN 0 AND age('" + xid + "'::xid) - 1" }
	if restored != "" {
		return true, scan(after(restored), true)
	}
	// A base backup has the server's own transactions. The agent wrote nothing after its last, which had logged nearly all before it.
	last, err := r.db.main.value(lastLoggingSQL, ourName)
	oldest, _, _ := strings.Cut(state.logged, ":")
	xid, unreadable := strconv.ParseUint(oldest, 10, 64)
	if last == "" || unreadable != nil {
		return false, err
	}
	if err := scan(after(last), true); err != nil {
		return false, err
	}
	return true, scan(after(fmt.Sprint(uint32(xid-1)))+" AND NOT "+after(last), false)
}

// unloggedWritesSQL goes by the server's statistics, which no backup brings back. They do not count TRUNCATE, which gives a table
// another file in a transaction after $2.
const unloggedWritesSQL = `SELECT bool_or(uncounted OR pg_stat_get_tuples_updated(oid) > 0)::int,
	bool_or(uncounted OR pg_stat_get_tuples_deleted(oid) > 0
		OR relfilenode NOT IN (0, oid) AND age(xmin) >= 0 AND age(xmin) < age(nullif($2, '')::xid))::int
	FROM to_regclass($1) rel, pg_class, (SELECT NOT current_setting('track_counts')::bool AS uncounted) setting
	WHERE oid IN (SELECT rel UNION SELECT relid FROM pg_partition_tree(rel))`

func (k keySampler) WritesSinceRestore(table *catalog.Table) (w engine.UnloggedWrites, err error) {
	c := &k.of.db.capture
	if state, err := c.load(); err != nil || state.intact || !state.exists {
		return w, err
	}
	name := ddl.QuotedName(table)
	since, err := c.db.main.value(restoredSQL, ourName, name)
	if w.MayPredate = since == ""; w.MayPredate && err == nil {
		since, err = c.db.main.value(lastLoggingSQL, ourName)
	}
	if err != nil {
		return w, err
	}
	found, err := c.db.main.query(unloggedWritesSQL, name, since)
	if err != nil {
		return w, err
	}
	w.Updated, w.Deleted = found[0][0] == "1", found[0][1] == "1"
	return w, nil
}

// lastLoggingSQL gives the agent's last transaction that has logged or applied anything, if the publication is still the one that it read.
const lastLoggingSQL = `SELECT c.xmin FROM ` + stateTable + ` c, pg_publication p
	WHERE p.pubname = $1 AND p.oid = c.publication AND age(c.xmin) >= 0`

// markWrites comes before the commit. It gives the state's row a later transaction than any row that the agent has
// written in a savepoint, so that after a base backup those are not taken for the application's.
func (t *transactions) markWrites() error {
	if len(t.written) == 0 {
		return nil
	}
	if there, err := t.db.HasControl(ourName + "capture"); !there {
		return err
	}
	return t.db.main.exec("SAVEPOINT mark; UPDATE " + stateTable + " SET slot = slot; RELEASE mark")
}

// Salt is 0: waiting changes are in the replication slot, which no backup holds.
func (*capture) Salt() (uint32, error) { return 0, nil }
