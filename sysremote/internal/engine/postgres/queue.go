package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// A queue is sent as soon as it holds either of these.
const (
	maxQueued      = 4096
	maxQueuedBytes = 1 << 20
)

// A queue holds the writes that nobody waits for. They go ahead of a session's next statement, in the same round trip.
type queue struct {
	statements []statement
	bytes      int
	// failed is why the transaction cannot go on. No savepoint helps, since the write's caller was told that it had succeeded.
	failed error
}

func (q *queue) add(s *session, st statement) error {
	st.needsNoPreparing = true
	q.statements = append(q.statements, st)
	for _, arg := range st.args {
		q.bytes += len(arg)
	}
	if len(q.statements) < maxQueued && q.bytes < maxQueuedBytes {
		return q.failed
	}
	return q.flush(s)
}

// flush comes before whatever cannot share a round trip with the queue.
func (q *queue) flush(s *session) error {
	if len(q.statements) == 0 || q.failed != nil {
		return q.failed
	}
	// A statement has failed since, within a savepoint whose rollback is to take these back too.
	if s.conn.PgConn().TxStatus() == 'E' {
		*q = queue{}
		return nil
	}
	_, err := s.run()
	return err
}

// sent takes the outcome of a round trip that began with the queue, and returns that of the other statements.
func (q *queue) sent(results []*pgconn.Result, err error) ([]*pgconn.Result, error) {
	count := len(q.statements)
	if *q = (queue{}); len(results) >= count {
		return results[count:], err
	}
	// Without its cause, the error cannot be taken for a refusal of the statement that came next.
	failed := &explainedError{text: err.Error()}
	if explained, ok := errors.AsType[*explainedError](err); ok {
		failed.kind = explained.kind
	}
	q.failed = failed
	return nil, failed
}

// succeeded counts the statements of a round trip that came before the one that failed.
func succeeded(results []*pgconn.Result) int {
	if n := len(results); n > 0 && results[n-1].Err != nil {
		return n - 1
	}
	return len(results)
}
