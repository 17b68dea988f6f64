package sqlite

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"time"

	"example.org/dbremote/internal/fileperm"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
)

// A database of up to wholeAuditBytes is audited whole whenever it has changed. Of a larger one, each run audits one part in auditParts.
const (
	wholeAuditBytes = 16 << 20
	auditParts      = 32
	// maxAuditBytes bounds how long the application waits for the write lock.
	maxAuditBytes = 32 << 20
)

const (
	// An agent that stays open rests for restFactor times as long as its last audit took, if that read more than quickAuditBytes.
	quickAuditBytes, restFactor = 256 << 10, 20
	// idleAuditEvery is how often such an agent goes on with a pass while nothing changes.
	idleAuditEvery = time.Minute
)

// auditSuffix ends the name of the file that says how far the audit has come. That is not in the database,
// so that a run which finds nothing writes nothing there. If the file is lost, the audit starts again.
const auditSuffix = lockInfix + "audit.json"

type auditState struct {
	// Stamp is the database's when the audit last ran.
	Stamp string `json:"stamp"`
	// Passes is how often the audit must still come to the last table's end, to have seen every row since the database changed.
	Passes int `json:"passes"`
	// Table and Page are where it goes on, and Started is when it came to that table. Page is a row of the digest table, or 0.
	Table   change.TableID `json:"table"`
	Page    int64          `json:"page"`
	Started time.Time      `json:"started"`

	Checked map[change.TableID]time.Time `json:"checked"`
}

// An auditSchedule decides when the tables are compared with their digests, and how much of them.
type auditSchedule struct {
	db *database
	// state is set once the present transaction has anything to record.
	state *auditState
	// last is about this connection's latest audit, and before is what last was when the transaction began.
	last, before auditRun
}

type auditRun struct {
	began, ended       time.Time
	dataVersion, bytes int64
	unfinished         bool
}

func (s *auditSchedule) read() *auditState {
	if s.state != nil {
		return s.state
	}
	state := new(auditState)
	if content, err := os.ReadFile(companionPath(s.db.file, auditSuffix)); err != nil || json.Unmarshal(content, state) != nil {
		return new(auditState)
	}
	return state
}

// stamp returns what changes with every write to the database. It is "" so soon after one that the next could go unnoticed.
func (s *auditSchedule) stamp() (stamp string) {
	for _, suffix := range []string{"", "-wal"} {
		info, err := os.Stat(companionPath(s.db.file, suffix))
		if err != nil || info.Size() == 0 {
			continue
		}
		tick := 20 * time.Millisecond
		if info.ModTime().Nanosecond()%int(10*time.Millisecond) == 0 {
			tick = 2 * time.Second // FAT counts no finer.
		}
		// A transaction that only reads does not see what was written since it began.
		if at := info.ModTime(); at.After(s.db.began.Add(-tick)) && time.Until(at) < tick {
			return ""
		}
		stamp += fmt.Sprintf("%d %d;", info.Size(), info.ModTime().UnixNano())
	}
	return stamp
}

func (s *auditSchedule) due() bool {
	switch took, since := s.last.ended.Sub(s.last.began), time.Since(s.last.ended); {
	case s.last.ended.IsZero():
		state := s.read()
		return state.Passes > 0 || state.Stamp == "" || state.Stamp != s.stamp()
	case s.last.dataVersion != s.db.dataVersion:
		return s.last.bytes <= quickAuditBytes || since > restFactor*took
	default:
		return s.last.unfinished && since > idleAuditEvery
	}
}

// begin starts an audit, and returns how many bytes it may read.
func (s *auditSchedule) begin() (budget int64, err error) {
	s.state = s.read()
	first := s.last.ended.IsZero()
	s.last.began = time.Now()
	size, err := s.db.conn.Int("SELECT (page_count - freelist_count) * page_size " +
		"FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()")
	if budget = min(size/auditParts, maxAuditBytes); size <= wholeAuditBytes {
		budget, s.state.Table, s.state.Page = math.MaxInt64, 0, 0
	}
	stamp := s.stamp()
	if changed := !first && s.last.dataVersion != s.db.dataVersion; changed || stamp == "" || stamp != s.state.Stamp {
		if s.state.Passes = 1; s.state.Table != 0 {
			s.state.Passes++
		}
	}
	s.state.Stamp = stamp
	return budget, err
}

func (s *auditSchedule) end(bytes int64) {
	s.last.bytes = bytes
	s.last.ended, s.last.dataVersion, s.last.unfinished = time.Now(), s.db.dataVersion, s.state.Passes > 0
}

// keyIn returns the sort key at which the audit of a table starts or goes on.
func (s *auditSchedule) keyIn(id change.TableID) (string, error) {
	if id == s.state.Table {
		first, err := s.db.conn.Value("SELECT first FROM main."+digestTable+" WHERE id = ? AND table_id = ?",
			change.Int(s.state.Page), change.Int(id))
		if err != nil || first.Bytes() >= digest.Unkeyed {
			return first.Bytes(), err
		}
	}
	s.state.Started = time.Now()
	return digest.Unkeyed, nil
}

func (s *auditSchedule) pauseAt(id change.TableID, key string) (err error) {
	if err := s.db.digests.flush(); err != nil {
		return err
	}
	s.state.Table = id
	s.state.Page, err = s.db.conn.Int("SELECT id FROM main."+digestTable+" WHERE table_id = ? AND first <= ? ORDER BY first DESC LIMIT 1",
		change.Int(id), change.BlobOf(key))
	return err
}

func (s *auditSchedule) endPass() {
	s.state.Passes, s.state.Table, s.state.Page = max(s.state.Passes-1, 0), 0, 0
}

func (s *auditSchedule) setChecked(id change.TableID, at time.Time) {
	if s.state = s.read(); s.state.Checked == nil {
		s.state.Checked = map[change.TableID]time.Time{}
	}
	s.state.Checked[id] = at.UTC().Truncate(time.Second)
}

func (s *auditSchedule) endTransaction(committed bool) {
	state := s.state
	if s.state = nil; !committed {
		s.last = s.before
		return
	}
	if s.before = s.last; state == nil {
		return
	}
	// If this fails, the next run only audits the same rows again.
	path := companionPath(s.db.file, auditSuffix)
	if content, err := json.Marshal(state); err == nil && fileperm.CreateCompanion(path, s.db.file) == nil {
		_ = os.WriteFile(path, content, 0o600)
	}
}
