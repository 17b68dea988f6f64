package store

import (
	"encoding/json"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var (
	verifyTable = engine.ControlTable{
		Name: "sysremoteverify", Key: []string{"user_name", "table_id"}, Large: true,
		Columns: []engine.ControlColumn{text("user_name"), integer("table_id"), text("state")},
	}
	verifyTaskTable = engine.ControlTable{
		Name: "sysremoteverifytask", Key: []string{"id"}, Index: []string{"user_name", "table_id"}, Large: true,
		Columns: []engine.ControlColumn{
			integer("id"), text("user_name"), text("channel"), integer("table_id"), integer("run"), blob("step"),
		},
	}
)

// A Verification is what a consolidated site keeps of the last verification of one table at one remote.
type Verification struct {
	Peer     string         `json:"peer"`
	Table    change.TableID `json:"table"`
	Run      int64          `json:"run"`
	Repair   bool           `json:"repair,omitempty"`
	Started  time.Time      `json:"started"`
	Finished time.Time      `json:"finished,omitzero"`
	// Awaited counts the questions that the remote has not answered yet.
	Awaited  int64 `json:"awaited,omitempty"`
	Restarts int   `json:"restarts,omitempty"`

	Rows     int64 `json:"rows,omitempty"`
	Repaired int64 `json:"repaired,omitempty"`
	// Busy counts the rows that could not be judged, and Unread names the columns that were not compared.
	Busy   int64    `json:"busy,omitempty"`
	Unread []string `json:"unread,omitempty"`
	// Varying names a target's columns that were not compared, as their expressions may give other results now.
	Varying []string `json:"varying,omitempty"`
	// Found is what differs and is not repaired. Earlier is the same for the verification
	// before, and stands until this one has compared the whole table.
	Found   Difference `json:"found,omitzero"`
	Earlier Difference `json:"earlier,omitzero"`
	// Skipped says why the table was not compared, and Failure what has gone wrong.
	Skipped string `json:"skipped,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// A Difference counts rows, and names a few.
type Difference struct {
	Rows int64    `json:"rows"`
	Keys []string `json:"keys,omitempty"`
	// Refusal is why the remote could not repair one of them.
	Refusal string `json:"refusal,omitempty"`
}

// Verifications stores the last verification of each table at each remote.
type Verifications struct{ conn }

func (s Verifications) find(clause string, args ...change.Value) (all []*Verification, err error) {
	err = s.db.Query("SELECT state FROM sysremoteverify "+clause, args, func(r change.Row) error {
		all = append(all, new(Verification))
		return json.Unmarshal([]byte(r[0].Bytes()), all[len(all)-1])
	})
	return all, err
}

// All returns the verifications of all remotes, in order.
func (s Verifications) All() ([]*Verification, error) {
	return s.find("ORDER BY user_name, table_id")
}

// Get returns that of one table, or nil if it was never verified.
func (s Verifications) Get(peer string, table change.TableID) (*Verification, error) {
	found, err := s.find("WHERE user_name = ? AND table_id = ?", change.String(peer), change.Int(table))
	if len(found) == 0 || err != nil {
		return nil, err
	}
	return found[0], nil
}

// Set adds or replaces a table's verification.
func (s Verifications) Set(v *Verification) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.put(verifyTable, change.Row{change.String(v.Peer), change.Int(v.Table), change.String(string(encoded))})
}

// A Task is a step of a verification that waits for this site to read rows. Tasks are done in the order of their ids.
type Task struct {
	ID int64
	Stream
	Table change.TableID
	Run   int64
	Step  string
}

// VerifyTasks stores the steps of verifications that wait for this site to read rows.
type VerifyTasks struct{ conn }

// Add stores a task: in its former place if it has an id, and else after all others.
func (s VerifyTasks) Add(t Task) error {
	if t.ID == 0 {
		last, err := s.number("SELECT max(id) FROM sysremoteverifytask")
		if err != nil {
			return err
		}
		t.ID = last + 1
	}
	return s.exec("INSERT INTO sysremoteverifytask VALUES(?, ?, ?, ?, ?, ?)",
		change.Int(t.ID), change.String(t.Peer), change.String(t.Channel), change.Int(t.Table), change.Int(t.Run), change.BlobOf(t.Step))
}

// First returns the next task, or nil.
func (s VerifyTasks) First() (*Task, error) {
	r, err := s.first("SELECT id, user_name, channel, table_id, run, step FROM sysremoteverifytask ORDER BY id")
	if r == nil {
		return nil, err
	}
	return &Task{
		ID: r[0].Int(), Stream: Stream{Peer: r[1].Bytes(), Channel: r[2].Bytes()},
		Table: change.TableID(r[3].Int()), Run: r[4].Int(), Step: r[5].Bytes(),
	}, err
}

// Take removes a task, and reports whether it was still there.
func (s VerifyTasks) Take(t *Task) (bool, error) {
	n, err := s.db.Exec("DELETE FROM sysremoteverifytask WHERE id = ? AND user_name = ? AND step = ?",
		change.Int(t.ID), change.String(t.Peer), change.BlobOf(t.Step))
	return n > 0, err
}

// Any reports whether any task waits for a peer's table.
func (s VerifyTasks) Any(peer string, table change.TableID) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteverifytask WHERE user_name = ? AND table_id = ?",
		change.String(peer), change.Int(table))
}

// Drop removes the tasks for a peer's table, up to and including a run.
func (s VerifyTasks) Drop(peer string, table change.TableID, run int64) error {
	return s.exec("DELETE FROM sysremoteverifytask WHERE user_name = ? AND table_id = ? AND run <= ?",
		change.String(peer), change.Int(table), change.Int(run))
}
