package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (s schemaManager) Run(statements []string, captured bool) (written []*catalog.Table, err error) {
	err = s.db.ddl.withSavepoint(func() error {
		if err := s.db.tempTriggers.dropAll(); err != nil {
			return err
		}
		s.db.conn.FireTriggers(true)
		defer s.db.conn.FireTriggers(false)
		for i, sql := range statements {
			err := s.runOne(sql)
			if reason, rejected := conn.Rejected(err); rejected {
				return &engine.StatementError{Statement: i, Reason: reason}
			} else if err != nil {
				return err
			}
		}
		if !captured {
			written, err = s.db.capture.discard()
		}
		return err
	}, nil)
	return written, err
}

func (s schemaManager) runOne(sql string) error {
	tokens := syntax.Scan(sql)
	if drop := tokens.Index("DROP"); tokens.At(0).Is("ALTER") && drop < len(tokens) {
		if err := s.db.capture.suspend(func(table string) bool { return catalog.SameName(table, tokens[drop-1].Name()) }); err != nil {
			return err
		}
	}
	return s.db.ddl.run(sql)
}

// discard forgets what was captured, and returns the tables that it concerned.
func (c *capture) discard() (written []*catalog.Table, err error) {
	_, _, err = c.Read(0, func(captured *change.Change) (bool, error) {
		if t := c.table(captured.Table); t != nil && !slices.Contains(written, t) {
			written = append(written, t)
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return written, c.Clear()
}
