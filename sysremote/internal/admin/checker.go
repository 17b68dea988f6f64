package admin

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A checker has the database check the expressions in statements, and the caller their links.
type checker struct {
	db      engine.DB
	hasLink func(name string) bool
}

func (c checker) Dialect() sqltoken.Dialect { return c.db.Schema().Dialect() }

func (c checker) HasLink(name string) bool { return c.hasLink == nil || c.hasLink(name) }

func (c checker) Condition(t *catalog.Table, sql string) error {
	_, err := c.db.Rows(t).Condition(sql)
	return c.constants(t, sql, err)
}

func (c checker) Label(t *catalog.Table, sql string) error {
	_, err := c.db.Rows(t).Label(sql)
	return c.constants(t, sql, err)
}

// constants goes on to check those of a filter, unless it has failed already.
func (c checker) constants(t *catalog.Table, sql string, failed error) error {
	if db, checks := c.db.(engine.ConstantChecker); checks && failed == nil {
		return db.CheckConstants(t, sql)
	}
	return failed
}

func (c checker) Resolver(t *catalog.Table, sql string) error {
	_, err := c.db.Rows(t).Resolver(sql)
	return err
}
