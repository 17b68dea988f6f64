package postgres

import (
	"slices"

	"github.com/jackc/pglogrepl"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A stream is one read of the slot, which does not advance it. We hold one change at a time.
type stream struct {
	db          *database
	reader      *slotReader
	secret      string
	logged, now snapshot
	// tables are the captured ones, and relations their columns as the log has them at this point.
	tables    map[uint32]*capturedTable
	relations map[uint32]*relation
	// partitions gives the tables of those that may be published by themselves.
	partitions map[string]*capturedTable
	// reached is where the first transaction that is left for a later read commits, or else the end.
	reached pglogrepl.LSN

	// transactions counts those begun. due is set in one that this read is to pass on, and skipping
	// in the others and wherever the agent itself has written.
	transactions  int64
	due, skipping bool
	committed     int64
	// truncated is the table whose rows a TRUNCATE is listing.
	truncated     *relation
	duplicateKeys duplicateKeyDetector
	// described is the captured table whose columns the last message gave, if it gave any.
	described *relation

	// What next found: a change, unless its Op is Commit, and a table that needs comparing, unless nil.
	change     change.Change
	incomplete *catalog.Table
	old, new   change.Row
}

// peek starts a stream, or returns nil if nothing can be waiting.
func (c *capture) peek() (*stream, error) {
	state, err := c.load()
	if err != nil || !state.intact || c.nothingWaiting {
		return nil, err
	}
	now, err := c.db.tx.currentSnapshot()
	if err != nil || state.drained && now == state.logged {
		return nil, err
	}
	s := &stream{db: c.db, secret: state.secret, relations: map[uint32]*relation{}}
	if s.logged, err = parseSnapshot(state.logged); err != nil {
		return nil, c.db.server.errorf("%w", err)
	}
	if s.now, err = parseSnapshot(now); err != nil {
		return nil, err
	}
	if s.tables, err = c.capturedByOID(); err != nil {
		return nil, err
	}
	s.partitions = partitionsOf(s.tables)
	if err := c.db.samples.startFollowing(s.tables); err != nil {
		return nil, err
	}
	if err := c.db.side.runReconnecting(s.flush); err != nil {
		return nil, err
	}
	s.reader = readSlot(c.db.side, state.slot, s.reached)
	c.stream = s
	return s, nil
}

// flush finds a position that all which the snapshot sees lies before. Only what is on the disk
// is decoded, and an asynchronous commit is visible sooner; a commit of ours takes it along.
func (s *stream) flush() error {
	side := s.db.side
	if _, err := side.value(`SELECT pg_logical_emit_message(true, $1, ''), set_config('synchronous_commit', 'local', true)
		WHERE pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn()`, ourName); err != nil {
		return err
	}
	end, err := side.value("SELECT pg_current_wal_flush_lsn()")
	if err == nil {
		s.reached, err = pglogrepl.ParseLSN(end)
	}
	return err
}

// next goes to the next thing that Read must know of, and reports whether there is one.
func (s *stream) next() (found bool, err error) {
	s.change, s.incomplete = change.Change{}, nil
	for {
		data, err := s.reader.next()
		if data == nil || err != nil {
			return false, s.db.server.explainLog(err)
		}
		kind := pglogrepl.MessageType(data[0])
		if kind != pglogrepl.MessageTypeRelation && kind != pglogrepl.MessageTypeType {
			s.described = nil
		}
		if !s.needs(kind) {
			continue
		}
		m, err := s.parse(data)
		if err == nil {
			err = s.take(m)
		}
		if err != nil {
			return false, s.db.server.errorf("the server's log cannot be read: %w", err)
		}
		if s.change.Op != change.Commit || s.incomplete != nil {
			return true, nil
		}
	}
}

func (s *stream) parse(data []byte) (pglogrepl.Message, error) {
	if s.reader.continues {
		clear(s.old) // They may be huge too.
		clear(s.new)
		return parseLong(s.reader, s.relations)
	}
	return pglogrepl.Parse(data)
}

func (s *stream) needs(kind pglogrepl.MessageType) bool {
	switch kind {
	case pglogrepl.MessageTypeBegin, pglogrepl.MessageTypeRelation:
		return true
	case pglogrepl.MessageTypeMessage:
		return s.due
	case pglogrepl.MessageTypeCommit:
		return false
	default:
		return !s.skipping
	}
}

func (s *stream) take(message pglogrepl.Message) error {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		s.begin(m)
	case *pglogrepl.RelationMessage:
		s.describe(m)
	case *pglogrepl.InsertMessage:
		s.row(s.relations[m.RelationID], change.Insert, true, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		s.row(s.relations[m.RelationID], change.Update, m.OldTupleType == pglogrepl.UpdateMessageTupleTypeOld, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		s.row(s.relations[m.RelationID], change.Delete, m.OldTupleType == pglogrepl.DeleteMessageTupleTypeOld, m.OldTuple, nil)
	case *pglogrepl.LogicalDecodingMessage:
		if m.Transactional && m.Prefix == s.secret && len(m.Content) > 0 {
			return s.takeMessage(m.Content[0], m.Content[1:])
		}
	}
	return nil
}

// describe also notices a partition that Install has not seen, and that may be gone again with its rows.
// The server describes a partition right after its table, before the first change to it.
func (s *stream) describe(m *pglogrepl.RelationMessage) {
	oid := oidText(m.RelationID)
	if root := s.described; root != nil && !s.skipping && !slices.Contains(root.parts, oid) {
		s.incomplete = root.Table
	}
	logged := mapped(m.Columns, func(c *pglogrepl.RelationMessageColumn) attribute {
		return attribute{Name: c.Name, Type: c.DataType, Modifier: c.TypeModifier}
	})
	s.described = s.relate(m.RelationID, logged)
	s.relations[m.RelationID] = s.described
	if t := s.partitions[oid]; t != nil && s.described == nil {
		s.relations[m.RelationID] = t.relatePartition(logged)
	}
}

// relate returns how to read a table's rows from the log, or nil for a table that is not captured.
func (s *stream) relate(id uint32, logged []attribute) *relation {
	if t := s.tables[id]; t != nil {
		return t.relate(logged)
	}
	return nil
}

func (s *stream) begin(m *pglogrepl.BeginMessage) {
	s.duplicateKeys = duplicateKeyDetector{}
	id := s.now.widen(m.Xid)
	s.transactions, s.committed, s.due = s.transactions+1, m.CommitTime.UnixMilli(), !s.logged.sees(id)
	if s.due && !s.now.sees(id) {
		s.due, s.reached = false, min(s.reached, m.FinalLSN)
	}
	s.skipping = !s.due
}

func (s *stream) row(r *relation, op change.Op, whole bool, old, updated *pglogrepl.TupleData) {
	if r != nil {
		r.follow(old, updated)
	}
	switch {
	case r == nil || r.lost:
		return
	case !whole || r.sources == nil:
		s.incomplete, r.lost = r.Table, whole && !r.Inherited
		return
	}
	s.start(r, op)
	if old != nil {
		s.old = r.decode(s.old, nil, old.Columns)
		s.change.Old = s.old
	}
	if updated != nil {
		s.new = r.decode(s.new, s.change.Old, updated.Columns)
		s.change.New = s.new
	}
	if r.deferrableKey && s.duplicateKeys.mayDuplicate(r, &s.change) {
		s.incomplete = r.Table
	}
}

func (s *stream) start(r *relation, op change.Op) {
	addTo(&s.db.tx.written, r.Name)
	if s.change.Op, s.change.Table = op, r.ID; r.Timed {
		s.change.Time = s.committed
	}
}
