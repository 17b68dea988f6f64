package postgres

import (
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
)

// A batch keeps what the server has said ahead of need: rows (batch_cache.go), and the answers to queries that read no table.
// It holds back the writes whose outcome it can foresee (batch_predict.go), and makes them together (batch_write.go).
// The methods that rows and expressions call take a nil batch for none.
type batch struct {
	db        *database
	gathering bool
	// misses counts the reads that could not be answered while gathering.
	misses int
	tables []*cachedTable
	// answers holds the rows of each query that has been fetched, and asked marks all that have been gathered.
	answers   map[string][][][]byte
	asked     map[string]bool
	questions []question
}

// A question is a query, in the middle of the statements that it needs around it, and what to do with its rows.
type question struct {
	statements []statement
	take       func(rows [][][]byte)
}

func (db *database) NewBatch() engine.Batch {
	db.tx.batch = &batch{db: db, gathering: true, answers: map[string][][][]byte{}, asked: map[string]bool{}}
	return db.tx.batch
}

func (b *batch) isGathering() bool { return b != nil && b.gathering }

func (b *batch) miss() error {
	b.misses++
	return engine.ErrNotFetched
}

// recall answers a query that reads no table, or gathers it. Otherwise it reports false.
func (b *batch) recall(around locale, st statement) (rows [][][]byte, done bool, err error) {
	if b == nil {
		return nil, false, nil
	}
	key := []byte(st.sql)
	for _, arg := range st.args {
		if key = append(key, 0); arg != nil {
			key = append(binary.AppendUvarint(key, uint64(len(arg))+1), arg...)
		}
	}
	if rows, known := b.answers[string(key)]; known || !b.gathering {
		return rows, known, nil
	}
	if name := string(key); !b.asked[name] {
		b.asked[name] = true
		b.questions = append(b.questions, question{around.around(st), func(rows [][][]byte) { b.answers[name] = rows }})
	}
	return nil, true, b.miss()
}

// recallIfPrepared is recall for a query that the server may be unable to prepare, which would end the transaction.
func (b *batch) recallIfPrepared(around locale, st statement) (rows [][][]byte, done bool, err error) {
	if b == nil || b.db.main.prepared[st.sql] == nil {
		return nil, false, nil
	}
	return b.recall(around, st)
}

// ask is run, for a query that reads no table.
func (d *params) ask(db *database, sql string) ([][][]byte, error) {
	if d.err == nil {
		if rows, done, err := db.tx.batch.recall(locale{}, statement{sql: sql, args: d.args}); done {
			return rows, err
		}
	}
	return d.run(db.main, sql)
}

// maxRefusedQuestions is how many may fail before Fetch leaves the rest to be asked when they are needed.
const maxRefusedQuestions = 8

func (b *batch) Fetch() (fetched bool, err error) {
	questions := b.questions
	for _, t := range b.tables {
		questions = append(questions, t.questions()...)
	}
	b.questions, fetched = nil, len(questions) > 0
	for refused := 0; len(questions) > 0 && refused < maxRefusedQuestions; refused++ {
		answered, err := b.askTogether(questions)
		if err != nil {
			return false, err
		}
		questions = questions[min(answered+1, len(questions)):]
	}
	return fetched, nil
}

// askTogether makes one round trip, and returns how many questions came before one that the server refused.
func (b *batch) askTogether(questions []question) (answered int, err error) {
	statements := []statement{{sql: savepoint}}
	for _, q := range questions {
		statements = append(statements, q.statements...)
	}
	main := b.db.main
	prepared, err := main.batch(append(statements, statement{sql: release}))
	if err != nil {
		return 0, err
	}
	results, err := main.send(prepared)
	if err != nil {
		if engine.AsConstraintError(anyAsConstraintError(err)) == nil {
			return 0, err
		}
		if err := main.exec(undo); err != nil {
			return 0, err
		}
	}
	for at := 1; answered < len(questions); answered++ {
		q := questions[answered]
		if at += len(q.statements); at > succeeded(results) {
			break
		}
		q.take(results[at-1-len(q.statements)/2].Rows)
	}
	return answered, nil
}

func (b *batch) Run(work func() error) error {
	b.gathering = false
	if err := work(); err != nil {
		return err
	}
	return b.flushAll()
}

func (b *batch) Close() {
	if b.db.tx.batch == b {
		b.db.tx.batch = nil
	}
}

// named returns what the batch has of a table, or nil.
func (b *batch) named(name string) *cachedTable {
	if b == nil {
		return nil
	}
	if at := slices.IndexFunc(b.tables, func(t *cachedTable) bool { return t.info.name == name }); at >= 0 {
		return b.tables[at]
	}
	return nil
}

// table returns the cache for a table, or nil if it can have none.
func (b *batch) table(s *tableInfo) *cachedTable {
	if b == nil || b.db.tx.triggers.running {
		return nil
	}
	t := b.named(s.name)
	if t == nil {
		t = &cachedTable{batch: b, info: s, rows: &rows{db: b.db, layout: s.layout}, sharesKeys: s.deferrableKey()}
		b.tables = append(b.tables, t)
	}
	if t.info != s || t.sharesKeys {
		return nil
	}
	return t
}

// beforeRead comes before a statement that reads a table.
func (b *batch) beforeRead(s *tableInfo) error {
	if b.isGathering() {
		return b.miss()
	} else if t := b.named(s.name); t != nil {
		return b.flush(t)
	}
	return nil
}

// beforeWrite comes before a statement that writes a table. Unless that is followed by [cachedTable.wrote], the table's cache is dropped.
func (b *batch) beforeWrite(s *tableInfo, tracked bool) error {
	if b == nil {
		return nil
	}
	fires := s.replicaTriggers || b.db.tx.triggers.running
	for _, t := range b.tables {
		if fires || t.info.name == s.name && (!tracked || t.info != s) {
			t.indexes = nil
		}
	}
	if fires || !s.writesAlone() {
		return b.flushAll()
	}
	return b.beforeRead(s)
}
