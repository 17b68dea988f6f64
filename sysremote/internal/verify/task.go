package verify

import (
	"errors"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// A task is a stored step that waits for a scan, or for its rows to be read.
type task struct {
	*store.Task
	step *protocol.Step
	// A scan fills one of these, if the step needs it.
	sums *protocol.RangeSums
	keys *protocol.KeyList
	// failure is why it cannot be done.
	failure error
}

// addTask stores a step for [RunTasks]. id is 0 unless the step is what is left of a task.
func addTask(tx *site.Tx, id int64, stream store.Stream, step *protocol.Step) error {
	return tx.Store.VerifyTasks.Add(store.Task{ID: id, Stream: stream, Table: step.Table, Run: step.Run, Step: string(step.Encode())})
}

// taskLock is held while tasks are run. No channel can have this name.
const taskLock = "verify.tasks"

// RunTasks does the tasks that wait. Each ends in one transaction that removes it, so a crash only repeats its scan.
func RunTasks(w *site.Writer) error {
	first := func(tx *site.ControlTx) (*store.Task, error) { return tx.Store.VerifyTasks.First() }
	stored, err := site.Get(w.Site(), first)
	if stored == nil {
		return err
	}
	release, err := w.Site().Lock(taskLock)
	if err == nil {
		defer release()
	}
	for err == nil && stored != nil {
		if err = runTask(w, stored); err == nil {
			stored, err = site.Get(w.Site(), first)
		}
	}
	if leftForLater(err) {
		return nil
	}
	return err
}

// leftForLater reports whether an error leaves the tasks to a later run: the schema is being changed, or another agent has them.
func leftForLater(err error) bool {
	return schema.IsObstacle(err) || errors.Is(err, errSchemaChanged) || errors.Is(err, engine.ErrLockHeld)
}

// strictScans is how many scans start again at any change of schema. One more is tried that does so only if it must.
const strictScans = 3

// runTask ends a task. One that fails for good ends its verification, and so holds up no other.
func runTask(w *site.Writer, stored *store.Task) error {
	step, err := protocol.Decode(stored.Step)
	if err != nil {
		return w.Site().Write(w.Context(), func(tx *site.ControlTx) error {
			return tx.Store.VerifyTasks.Drop(stored.Peer, stored.Table, stored.Run)
		})
	}
	k := &task{Task: stored, step: step}
	err = errSchemaChanged
	for try := 0; errors.Is(err, errSchemaChanged) && try <= strictScans; try++ {
		err = k.scan(w, try < strictScans)
	}
	if err == nil {
		err = w.InTx(k.finish)
	}
	passing := errors.Is(err, engine.ErrBusy) || errors.Is(err, engine.ErrFull) || w.Context().Err() != nil
	if err == nil || passing || leftForLater(err) {
		return err
	}
	k.failure = err
	return w.InTx(k.finish)
}

// scan reads the table for a task that needs it, unless the table has changed.
func (k *task) scan(w *site.Writer, strict bool) error {
	k.sums, k.keys = nil, nil
	if kind := k.step.Kind; kind == protocol.Check || kind == protocol.Repair || kind == protocol.Report {
		return nil
	}
	// Catching up brings the catalog, and the record of which row follows which, up to date.
	unchanged := false
	err := w.InTx(func(tx *site.Tx) error {
		unchanged = tableOf(tx.Plan, k.Stream, k.step) != nil
		return nil
	})
	if err != nil || !unchanged {
		return err
	}
	s := &scan{ctx: w.Context(), stream: k.Stream, step: k.step, strict: strict}
	if k.step.Kind == protocol.Seek {
		k.keys = protocol.NewKeyList(k.step.Ranges, k.step.Hashes)
		s.add = k.keys.Add
	} else {
		k.sums = protocol.NewRangeSums(k.step.Ranges, k.step.Bits)
		s.add = k.sums.Add
	}
	return s.run(w.Site())
}

func (k *task) finish(tx *site.Tx) error {
	if taken, err := tx.Store.VerifyTasks.Take(k.Task); !taken {
		return err
	}
	if tx.Catalog().Peer(k.Peer).Consolidated {
		return finishAnswer(tx, k)
	}
	return withAsker(tx, k.Stream, k.step, func(a *asker) error { return a.finishTask(k) })
}

// withRowStates returns the task's step with its rows as they are now. Those that do not fit stay a task.
func (k *task) withRowStates(tx *site.Tx, t *table) (*protocol.Step, error) {
	step, err := protocol.Decode(k.Step) // Afresh, since the transaction may be run again.
	if err != nil {
		return nil, err
	}
	rest, err := t.fill(tx, step)
	if rest == nil {
		return step, err
	}
	return step, addTask(tx, k.ID, k.Stream, rest)
}

// addTasksForKeys adds tasks of one kind for the rows that the scan has listed, and one for the ranges that it has left.
func (k *task) addTasksForKeys(tx *site.Tx, kind protocol.Kind) (complete bool, err error) {
	err = k.keys.EachBatch(func(rows []protocol.RowState) error {
		step := k.step.Next(kind)
		step.Rows = rows
		return addTask(tx, 0, k.Stream, step)
	})
	rest, left := k.keys.Remaining()
	if err != nil || !left {
		return true, err
	}
	step := *k.step
	step.Ranges = rest
	return false, addTask(tx, 0, k.Stream, &step)
}
