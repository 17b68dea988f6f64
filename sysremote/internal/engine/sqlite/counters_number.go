package sqlite

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

func (q counters) lastNumber(n catalog.TableCounter) (int64, error) {
	if q.db.parsed.Find(capturesql.NumberTable) != nil {
		if row, err := q.db.conn.First("SELECT last FROM main."+capturesql.NumberTable+" WHERE name = ?", change.String(n.Name)); err != nil {
			return 0, err
		} else if row != nil {
			return row[0].Int(), nil
		}
	}
	return n.Origin, nil
}

func (q counters) setLastNumber(n catalog.TableCounter, last int64) error {
	ps, err := q.db.loadSchema()
	if err == nil && ps.Find(capturesql.NumberTable) == nil {
		err = q.db.ddl.run("CREATE TABLE main." + capturesql.NumberTable + " (name TEXT PRIMARY KEY, last INTEGER) WITHOUT ROWID")
	}
	if err != nil {
		return err
	}
	_, err = q.db.conn.Exec("INSERT INTO main."+capturesql.NumberTable+" VALUES (?1, ?2) ON CONFLICT DO UPDATE SET last = ?2 WHERE last < ?2",
		change.String(n.Name), change.Int(last))
	return err
}

// startNumbers stores each counter that the capture triggers of some tables are going to read.
func (q counters) startNumbers(tables []*catalog.Table) error {
	for _, t := range tables {
		for _, n := range capturesql.BesideKey(t) {
			if err := q.setLastNumber(n, n.Origin); err != nil {
				return err
			}
		}
	}
	return nil
}
