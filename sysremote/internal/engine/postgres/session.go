package postgres

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/memory"
)

// maxPrepared bounds the statements that the server keeps for one connection.
const maxPrepared = 512

// usesBeforePreparing is how often a statement is sent with its text. Most are needed only a few times, and to prepare one costs a round trip.
const usesBeforePreparing = 8

// A session is one connection. Its errors have been explained.
type session struct {
	server   *server
	conn     *pgx.Conn
	prepared map[string]*pgconn.StatementDescription
	// uses counts those of each statement that is not prepared.
	uses map[string]int
	// stale is set if the prepared statements may no longer fit the schema.
	stale  bool
	serial int
	locale locale
	queue  queue
	huge   memory.Interner
}

// A statement's arguments are in text form unless formats says otherwise. Nil is NULL.
type statement struct {
	sql     string
	args    [][]byte
	formats []int16
	// results are the formats asked for, by default text.
	results []int16
	// inLocale has runInSavepoint run it with the database's own settings.
	inLocale bool
	// needsNoPreparing is set unless a fault in its text could be taken for a refusal of its arguments.
	needsNoPreparing bool
}

func sqlOf(sql string, args ...string) statement {
	return statement{sql: sql, args: mapped(args, func(arg string) []byte { return append([]byte{}, arg...) })}
}

func plainStatements(sql []string) []statement {
	return mapped(sql, func(sql string) statement { return statement{sql: sql} })
}

func (s *session) isOpen() bool { return s.conn != nil && !s.conn.IsClosed() }

// open connects, unless it is connected.
func (s *session) open() error {
	if s.isOpen() {
		return nil
	}
	conn, err := pgx.ConnectConfig(context.Background(), s.server.config)
	if err != nil {
		return s.server.explain(err)
	}
	s.conn, s.prepared, s.stale, s.queue = conn, map[string]*pgconn.StatementDescription{}, false, queue{}
	if err = s.setUp(); err != nil {
		s.close()
	}
	return err
}

func (s *session) setUp() error {
	if err := s.checkEncoding(); err != nil {
		return err
	}
	if err := s.server.refuseSharedSessions(s.conn.PgConn()); err != nil {
		return err
	}
	if err := s.readLocale(); err != nil {
		return err
	}
	return s.exec(s.server.settingsSQL())
}

// runReconnecting runs the first step of some work, on a new connection if the old one turns out to be dead.
func (s *session) runReconnecting(step func() error) error {
	if s.isOpen() {
		if err := step(); err == nil || s.isOpen() {
			return err
		}
	}
	if err := s.open(); err != nil {
		return err
	}
	return step()
}

func (s *session) close() {
	if s.isOpen() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // The server ends the session either way.
	}
}

func (s *session) inTransaction() bool { return s.isOpen() && s.conn.PgConn().TxStatus() != 'I' }

// exec runs statements that have no arguments and are not worth preparing.
func (s *session) exec(sql string) error {
	if err := s.queue.flush(s); err != nil {
		return err
	}
	return s.server.explain(s.conn.PgConn().Exec(context.Background(), sql).Close())
}

// unprepared runs one statement that will not come again, and returns its rows. The server refuses text that holds two.
func (s *session) unprepared(sql string, args ...[]byte) ([][][]byte, error) {
	if err := s.queue.flush(s); err != nil {
		return nil, err
	}
	result := s.conn.PgConn().ExecParams(context.Background(), sql, args, nil, nil, nil).Read()
	return result.Rows, s.server.explain(result.Err)
}

func (s *session) prepare(sql string) (*pgconn.StatementDescription, error) {
	if s.queue.failed != nil {
		return nil, s.queue.failed
	}
	if s.stale {
		for text, d := range s.prepared {
			if err := s.conn.PgConn().Deallocate(context.Background(), d.Name); err != nil {
				return nil, s.server.explain(err)
			}
			delete(s.prepared, text)
		}
		s.stale = false
	}
	if d := s.prepared[sql]; d != nil {
		return d, nil
	}
	s.serial++
	d, err := s.conn.PgConn().Prepare(context.Background(), ourName+strconv.Itoa(s.serial), sql, nil)
	if err != nil {
		return nil, s.server.explain(err)
	}
	s.prepared[sql] = d
	return d, nil
}

// batch prepares statements, to be sent together after those of the queue.
func (s *session) batch(statements []statement) (*pgconn.Batch, error) {
	if s.queue.failed != nil {
		return nil, s.queue.failed
	}
	s.stale = s.stale || len(s.prepared) >= maxPrepared
	batch := new(pgconn.Batch)
	for _, st := range slices.Concat(s.queue.statements, statements) {
		if st.needsNoPreparing && s.prepared[st.sql] == nil && s.uses[st.sql] < usesBeforePreparing {
			if s.uses == nil || len(s.uses) >= maxPrepared {
				s.uses = map[string]int{}
			}
			s.uses[st.sql]++
			batch.ExecParams(st.sql, st.args, nil, st.formats, st.results)
			continue
		}
		d, err := s.prepare(st.sql)
		if err != nil {
			return nil, err
		}
		for _, arg := range st.args {
			memory.MakeRoom(len(arg))
		}
		batch.ExecPrepared(d.Name, st.args, st.formats, st.results)
	}
	return batch, nil
}

func (s *session) send(batch *pgconn.Batch) ([]*pgconn.Result, error) {
	results, err := readAll(s.conn.PgConn().ExecBatch(context.Background(), batch), &s.huge)
	return s.queue.sent(results, s.server.explain(err))
}

// run makes one round trip. Outside a transaction, the statements are one.
func (s *session) run(statements ...statement) ([]*pgconn.Result, error) {
	for i := range statements {
		statements[i].needsNoPreparing = true
	}
	batch, err := s.batch(statements)
	if err != nil {
		return nil, err
	}
	return s.send(batch)
}

// query returns a query's rows, with "" for NULL.
func (s *session) query(sql string, args ...string) ([][]string, error) {
	return s.texts(sqlOf(sql, args...))
}

// queryArrays is query for arguments of the type text[].
func (s *session) queryArrays(sql string, args ...[]string) ([][]string, error) {
	return s.texts(statement{sql: sql, args: mapped(args, encodeTexts), formats: allBinary})
}

func (s *session) texts(st statement) ([][]string, error) {
	results, err := s.run(st)
	if err != nil {
		return nil, err
	}
	return mapped(results[0].Rows, func(row [][]byte) []string { return mapped(row, func(b []byte) string { return string(b) }) }), nil
}

// value returns a query's first value, or "".
func (s *session) value(sql string, args ...string) (string, error) {
	rows, err := s.query(sql, args...)
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], nil
}

// sqlTrue is the text of true.
const sqlTrue = "t"

const (
	savepoint = "SAVEPOINT " + ourName
	release   = "RELEASE " + ourName
	undo      = "ROLLBACK TO " + ourName + "; " + release
)

// runInSavepoint runs a statement in one round trip. If it breaks a constraint, the transaction goes on.
func (s *session) runInSavepoint(st statement) (*pgconn.Result, error) {
	statements, within := []statement{st}, s.inTransaction()
	if st.inLocale {
		statements = s.locale.around(st)
	}
	if within {
		statements = slices.Concat([]statement{{sql: savepoint}}, statements, []statement{{sql: release}})
	}
	batch, err := s.batch(statements)
	if err != nil {
		return nil, err
	}
	results, err := s.send(batch)
	if err == nil {
		return results[len(results)/2], nil
	}
	refusal := constraintErrorOf(err)
	if refusal == nil {
		return nil, err
	}
	if within {
		if err := s.exec(undo); err != nil {
			return nil, err
		}
	}
	return nil, refusal
}

// withSavepoint runs steps, and takes back what they did if they fail. The transaction goes on.
func (s *session) withSavepoint(steps func() error) error {
	begin, keep, abandon := savepoint, release, undo
	if !s.inTransaction() {
		begin, keep, abandon = "BEGIN", "COMMIT", "ROLLBACK"
	}
	if err := s.exec(begin); err != nil {
		return err
	}
	err := steps()
	switch {
	case err == nil:
		return s.exec(keep)
	case s.isOpen():
		return cmp.Or(s.exec(abandon), err)
	}
	return err
}

func formatOf(binary bool) int16 {
	if binary {
		return pgtype.BinaryFormatCode
	}
	return pgtype.TextFormatCode
}

// allBinary asks for the binary form of every argument, or of every result.
var allBinary = []int16{pgtype.BinaryFormatCode}
