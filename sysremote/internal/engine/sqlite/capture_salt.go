package sqlite

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

func (c *capture) Salt() (uint32, error) {
	salt, err := c.db.conn.Int("SELECT coalesce((SELECT salt FROM main." + capturesql.Table + " ORDER BY n LIMIT 1), 0)")
	return uint32(salt), c.unlessMissing(err)
}

// saltedRows is how many of the captured rows pass their random number on. Three bytes of it go with the change.
const saltedRows = 1000

// salt returns that of the row which was read last.
func (r *captureReader) salt() int64 {
	if r.salts == nil && r.err == nil {
		r.salts = new([saltedRows + 1]int64)
		query, last := "SELECT n, salt FROM main."+capturesql.Table+" WHERE n BETWEEN 0 AND ?", []change.Value{change.Int(saltedRows)}
		r.err = r.db.Query(query, last, func(row change.Row) error {
			r.salts[row[0].Int()] = row[1].Int() & (1<<20 - 1)
			return nil
		})
	}
	if r.salts == nil || r.position < 0 {
		return 0
	}
	return r.salts[r.position]
}
