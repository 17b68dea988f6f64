package postgres

import (
	"cmp"
	"context"
	"io"
	"strconv"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A slotReader gives a slot's messages up to a position, and does not advance it. It asks by a query, which needs no
// further right or connection. The server keeps that result in a temporary file, so if the file may not
// be so large, the reader has the messages sent over a replication connection.
type slotReader struct {
	side *session
	slot string
	end  pglogrepl.LSN
	// Only one of rows and sender is set.
	rows   *pgconn.ResultReader
	sender *pgconn.PgConn
	// continues is set while the present message has further chunks, and unread is what Read has left of this one.
	continues bool
	unread    []byte
}

// The query gives a long message in chunks of chunkSize, and then a shorter one.
const chunkSize = 1 << 20

func readSlot(side *session, slot string, end pglogrepl.LSN) *slotReader {
	size := strconv.Itoa(chunkSize)
	rows := side.conn.PgConn().ExecParams(context.Background(),
		`SELECT substring(data FROM generate_series(1, length(data) + 1, `+size+`) FOR `+size+`)
		FROM pg_logical_slot_peek_binary_changes(`+lockedSlotSQL+`, $3, NULL, 'proto_version', '1',
			'publication_names', $4, 'messages', 'true')`,
		sqlOf("", slot, lockKey("slot"), end.String(), ourName).args, nil, nil, allBinary)
	return &slotReader{side: side, slot: slot, end: end, rows: rows}
}

// next returns a message, which lasts until the next call, or nil at the end. If it continues, Read gives all of it.
func (r *slotReader) next() ([]byte, error) {
	if r.sender != nil {
		return r.receive()
	}
	for skipping := r.continues; r.nextChunk(); skipping = r.continues {
		if !skipping {
			return r.unread, nil
		}
	}
	// The server fills the file before it sends the first row.
	_, err := r.rows.Close()
	if !hasCode(err, codeLimit) {
		return nil, err
	}
	sv := r.side.server
	if r.sender, err = sv.openSender(); err != nil {
		return nil, sv.newError(nil, err, "the waiting changes exceed temp_file_limit, and no replication connection can be made ("+
			rootCause(err)+"); raise max_wal_senders, or "+askSuperuser+"ALTER ROLE "+sv.user()+" SET temp_file_limit = -1;")
	}
	r.rows = nil
	options := []string{"proto_version '1'", "publication_names '" + ourName + "'", "messages 'true'"}
	start := pglogrepl.StartReplicationOptions{PluginArgs: options}
	if err := pglogrepl.StartReplication(context.Background(), r.sender, quote(r.slot), 0, start); err != nil {
		return nil, err
	}
	return r.receive()
}

func (r *slotReader) nextChunk() bool {
	if r.unread, r.continues = nil, false; !r.rows.NextRow() {
		return false
	}
	r.unread = r.rows.Values()[0]
	r.continues = len(r.unread) == chunkSize
	return true
}

func (r *slotReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.continues {
			return 0, io.EOF
		} else if !r.nextChunk() {
			_, err := r.rows.Close()
			return 0, cmp.Or(err, io.ErrUnexpectedEOF)
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// receive confirms nothing. The server says how far it has come whenever it has no more to send.
func (r *slotReader) receive() ([]byte, error) {
	for {
		received, err := r.sender.ReceiveMessage(context.Background())
		if err != nil {
			return nil, err
		}
		if failure, ok := received.(*pgproto3.ErrorResponse); ok {
			return nil, pgconn.ErrorResponseToPgError(failure)
		}
		copied, ok := received.(*pgproto3.CopyData)
		if !ok {
			if _, ended := received.(*pgproto3.CommandComplete); ended { // The server is shutting down.
				return nil, pgconn.ErrConnClosed
			}
			continue
		}
		message, position, err := unwrap(copied.Data)
		switch {
		case err != nil:
			return nil, err
		case position >= r.end:
			// This frees the slot at once, where closing the connection would only a moment later.
			_, _ = pglogrepl.SendStandbyCopyDone(context.Background(), r.sender)
			_ = r.sender.Close(context.Background())
			return nil, nil
		case message != nil:
			return message, nil
		}
	}
}

// unwrap returns the slot's message in one of the replication protocol, if any. If that shows
// that all transactions before some position have been sent, it returns the position too.
func unwrap(data []byte) (message []byte, position pglogrepl.LSN, err error) {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		return nil, keepalive.ServerWALEnd, err
	}
	logged, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil || pglogrepl.MessageType(logged.WALData[0]) != pglogrepl.MessageTypeBegin {
		return logged.WALData, 0, err
	}
	var begin pglogrepl.BeginMessage
	err = begin.Decode(logged.WALData[1:])
	return logged.WALData, begin.FinalLSN, err
}

// abandon gives up a read that has not come to its end.
func (r *slotReader) abandon() {
	if r.sender != nil {
		_ = r.sender.Close(context.Background())
	} else if r.rows != nil {
		_ = r.side.conn.PgConn().Conn().Close()
		_, _ = r.rows.Close()
		r.side.close()
	}
}

// openSender makes a replication connection, which has the use of the slot until it is closed.
func (sv *server) openSender() (*pgconn.PgConn, error) {
	config := sv.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	script := sv.settingsSQL() + "; SET wal_sender_timeout = 0; SELECT pg_advisory_lock(" + lockKey("slot") + ")"
	if err := conn.Exec(context.Background(), script).Close(); err != nil {
		_ = conn.Close(context.Background())
		return nil, err
	}
	return conn, nil
}
