package postgres

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// restoredSQL gives the transaction with which the table's restore had ended, if that is later than the
// agent's last capture. A copied database is made after all its rows. A dump makes the publication after
// them too, unless it is restored by several jobs, and an index in any case. A base backup leaves no such trace.
const restoredSQL = `SELECT made FROM (
		SELECT xmin AS made FROM pg_database WHERE datname = current_database()
		UNION ALL SELECT xmin FROM pg_publication WHERE pubname = $1
		UNION ALL SELECT xmin FROM pg_index WHERE indrelid = $2::regclass) m, ` + stateTable + ` c
	WHERE age(made) >= 0 AND age(made) < age(c.xmin) AND EXISTS (
		SELECT FROM pg_database d, pg_publication p WHERE d.datname = current_database() AND p.pubname = $1
		AND (p.oid <> c.publication OR age(d.xmin) BETWEEN 0 AND age(c.xmin)))
	ORDER BY age(made) LIMIT 1`

func (c *capture) SinceRestore(table *catalog.Table, each func(change.Row) error) (known bool, err error) {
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
	if restored == "" {
		return false, err
	}
	return true, r.scan(" WHERE age(t.xmin) BETWEEN 0 AND age('"+restored+"'::xid) - 1", nil, each)
}

// Salt is 0: waiting changes are in the replication slot, which no backup holds.
func (*capture) Salt() (uint32, error) { return 0, nil }
