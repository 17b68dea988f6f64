package postgres

import (
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// lockKey returns the number of an advisory lock. Those belong to one database.
func lockKey(purpose string) string { return strconv.FormatInt(digest(ourName+" "+purpose), 10) }

// One agent at a time writes, and holds this lock meanwhile.
var (
	lockWriterSQL   = "SELECT pg_advisory_lock(" + lockKey("write") + ")"
	unlockWriterSQL = "SELECT pg_advisory_unlock(" + lockKey("write") + ")"
)

// agentLocks are the locks given out by Lock. Each has a connection of its own, since it
// may be released by another goroutine in the middle of a transaction.
type agentLocks struct {
	mu   sync.Mutex
	held map[*session]string
	// checkedFor is the main connection that was open when all were last known to be held.
	checkedFor *pgx.Conn
}

func (db *database) Lock(name string) (release func(), err error) {
	s, c := &session{server: db.server}, &db.agentLocks
	if err := s.tryLock(name); err != nil {
		s.close()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	put(&c.held, s, name)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.release(s)
	}, nil
}

func (s *session) tryLock(name string) error {
	return s.runReconnecting(func() error {
		got, err := s.value("SELECT pg_try_advisory_lock($1)", lockKey("work "+catalog.Fold(name)))
		if err == nil && got != sqlTrue {
			err = s.server.errorf("%w on it (%s); try again when that one has finished", engine.ErrLockHeld, name)
		}
		return err
	})
}

func (c *agentLocks) release(s *session) {
	if s.isOpen() {
		// Closing alone would free the lock only a moment later.
		_ = s.exec("SELECT pg_advisory_unlock_all()")
	}
	s.close()
	delete(c.held, s)
}

func (c *agentLocks) releaseAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := range c.held {
		c.release(s)
	}
}

// renew takes the locks again if the main connection is a new one, as theirs have probably died too.
func (c *agentLocks) renew(main *pgx.Conn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checkedFor == main {
		return nil
	}
	for s, name := range c.held {
		if err := s.tryLock(name); err != nil {
			return err
		}
	}
	c.checkedFor = main
	return nil
}
