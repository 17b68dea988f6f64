package sqlite

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// scratch is a private, temporary database for evaluating expressions and for hash indexes. It cannot see
// the application's tables, and is not rolled back with them. Whatever is in it can be made again.
type scratch struct {
	db   *database
	conn *conn.Conn
	// evaluators holds those whose tables exist, and indexes counts the hash indexes.
	evaluators map[string]bool
	indexes    int
	// lookups and children hold each table's, by its name.
	lookups  map[string][]*lookup
	children map[string][]*childIndex
}

func (s *scratch) open() (*conn.Conn, error) {
	if c := s.conn; c != nil && c.InTransaction() {
		return c, nil
	}
	if s.conn != nil {
		// A full disk has ended the transaction, and all that was in it.
		s.forgetLookups()
		s.close()
	}
	c, err := conn.Open("", s.db.name, conn.Create, 0)
	if err != nil {
		return nil, err
	}
	err = c.Run("PRAGMA encoding = "+syntax.Text(s.db.conn.Encoding().String()),
		"PRAGMA temp_store = FILE", "PRAGMA cache_size = -8192", "BEGIN")
	if err != nil {
		c.Close()
		return nil, err
	}
	s.conn, s.evaluators = c, map[string]bool{}
	return c, nil
}

func (s *scratch) close() {
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn, s.evaluators, s.indexes = nil, nil, 0
}

func (s *scratch) markIndexesPartial() {
	for _, list := range s.lookups {
		for _, k := range list {
			k.markPartial()
		}
	}
	for _, list := range s.children {
		for _, x := range list {
			if x.filled {
				x.filled, x.work = false, 0
			}
		}
	}
}

func (s *scratch) forgetLookups() {
	if s.indexes > 0 {
		s.close()
	}
	s.lookups, s.children = nil, nil
}

// nextIndexName returns a name for the table of a new hash index.
func (s *scratch) nextIndexName() string {
	s.indexes++
	return "h" + strconv.Itoa(s.indexes)
}
