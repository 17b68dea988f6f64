package sqlite

import "example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"

func (c *capture) Suspend() error {
	for _, table := range c.tables {
		if err := c.db.auditor.verify(table.ID); err != nil {
			return err
		}
	}
	return c.suspend(func(string) bool { return true })
}

// suspend replaces the capture triggers with a placeholder on the tables that it picks by their current names.
func (c *capture) suspend(picks func(table string) bool) error {
	ps, err := c.db.loadSchema()
	if err != nil {
		return err
	}
	return c.db.ddl.run(capturesql.SuspendSQL(ps, c.tables, picks)...)
}
