package verify

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/exceptions"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify/protocol"
	"example.org/dbremote/sysremote/internal/words"
)

const (
	// A row that both sites keep writing is checked, or repaired, so many times.
	checkTries  = 3
	repairTries = 6
	// maxRestarts is how often a verification starts again because its table has changed.
	maxRestarts = 3
	// A difference names shownKeys of its rows, in at most keyLength characters each.
	shownKeys = 5
	keyLength = 80
)

// An asker is the consolidated site's part in the verification of one table, for one transaction.
type asker struct {
	tx     *site.Tx
	state  *store.Verification
	stream store.Stream
	table  *table
}

// withAsker calls work if a step belongs to a verification that is under way and can go on, and stores what has come of it.
func withAsker(tx *site.Tx, stream store.Stream, step *protocol.Step, work func(*asker) error) error {
	state, err := tx.Store.Verifications.Get(stream.Peer, step.Table)
	if state == nil || state.Run != step.Run || !state.Finished.IsZero() {
		return err
	}
	a := &asker{tx: tx, state: state, stream: stream, table: tableOf(tx.Plan, stream, step)}
	fits := a.table != nil
	if isTarget := tx.Catalog().Target(stream.Peer, step.Table) != nil; isTarget || step.Kind == protocol.TargetReport {
		fits = isTarget && step.Kind == protocol.TargetReport
	}
	if !fits || step.Kind == protocol.Changed || whyIncomparable(tx.Plan, stream.Peer, step.Table) != "" {
		err = a.restart()
	} else {
		err = work(a)
	}
	if err != nil {
		return err
	}
	hasTasks, err := tx.Store.VerifyTasks.Any(stream.Peer, step.Table)
	if err == nil && state.Finished.IsZero() && state.Awaited == 0 && !hasTasks {
		err = a.finish()
	}
	if err != nil {
		return err
	}
	return tx.Store.Verifications.Set(state)
}

// begin asks the first question, under a new run.
func (a *asker) begin() error {
	tx, state := a.tx, a.state
	if state.Skipped = whyIncomparable(tx.Plan, state.Peer, state.Table); state.Skipped != "" {
		return a.end()
	}
	if err := tx.Store.VerifyTasks.Drop(state.Peer, state.Table, state.Run); err != nil {
		return err
	}
	end, err := tx.Store.Log.End()
	if err != nil {
		return err
	}
	state.Run, state.Awaited = int64(end.Offset), 0
	a.stream = store.Stream{Peer: state.Peer, Channel: channelOf(tx.Plan, state.Peer, state.Table)}
	if tx.Catalog().Target(state.Peer, state.Table) != nil {
		return a.askOfTarget(false)
	}
	v, step := tx.Plan.Share(state.Peer).View(state.Table), protocol.NewBegin(state.Run, state.Table)
	for i := range v.Table.Columns {
		if !v.Visible(i) {
			continue
		}
		column, err := describeColumn(tx.DB, v, i)
		if err != nil {
			return err
		}
		column.Key = slices.Contains(v.Table.Key, i)
		step.Columns = append(step.Columns, column)
	}
	return a.ask(step)
}

func (a *asker) restart() error {
	state := a.state
	state.Earlier, state.Found, state.Busy = knownDifference(state), store.Difference{}, 0
	if state.Restarts++; state.Restarts > maxRestarts {
		state.Skipped = "its columns kept changing, or are not yet the same at " + state.Peer
		return a.end()
	}
	return a.begin()
}

func (a *asker) ask(step *protocol.Step) error {
	a.state.Awaited++
	return logStep(a.tx, a.stream, step)
}

// end leaves nothing of the verification that could go on.
func (a *asker) end() error {
	a.state.Finished = a.tx.Now().UTC()
	return a.tx.Store.VerifyTasks.Drop(a.state.Peer, a.state.Table, a.state.Run)
}

// finish ends the verification, and says what has come of it.
func (a *asker) finish() error {
	err := a.end()
	logger, state, name := a.tx.Logger, a.state, a.tx.Plan.Table(a.state.Table).Name
	problems := findingsOf(name, state)
	for _, found := range problems {
		logger.Warnf("%s. %s", found.Cause, found.Remedy)
	}
	if state.Repaired > 0 {
		logger.Warnf("Repaired %s of %s at %s. To see what was replaced, run there: dbremote exceptions",
			words.Count(state.Repaired, "row"), name, state.Peer)
	} else if problems == nil {
		logger.Infof("Table %s is the same at %s.", name, state.Peer)
	}
	return err
}

func (a *asker) fail(reason string) error {
	a.state.Failure = reason
	return a.finish()
}

// abandon ends every verification that waits for a remote whose answer could not be read.
func abandon(tx *site.Tx, remote string) error {
	states, err := tx.Store.Verifications.All()
	for _, state := range states {
		if err != nil || state.Peer != remote || !state.Finished.IsZero() {
			continue
		}
		state.Failure = "its answer was malformed, perhaps because it runs another release"
		if err = (&asker{tx: tx, state: state}).end(); err == nil {
			err = tx.Store.Verifications.Set(state)
		}
	}
	return err
}

func (a *asker) takeAnswer(answer received) error {
	if a.state.Awaited == 0 {
		return nil // Nothing was asked.
	}
	if answer.Last {
		a.state.Awaited--
	}
	switch answer.Kind {
	case protocol.Failed:
		return a.fail("it cannot be read there: " + quoteRemote(answer.Reason))
	case protocol.TargetReport:
		return a.takeTargetReport(answer.Step)
	case protocol.Sums:
		return a.takeSums(answer.Step)
	}
	if err := a.table.prefetch(answer.Rows); err != nil {
		return err
	}
	var c comparison
	err := a.tx.InSession(a.stream.Peer, func(session *apply.Session) error {
		j, err := session.NewRowRepairer(a.table.view.Table, answer.unseen, answer.seen)
		if err == nil {
			c, err = a.table.compare(j, answer.Rows)
		}
		return err
	})
	if err != nil {
		return err
	}
	if answer.AnswersRepair {
		return a.takeRepairReport(answer.Step, c)
	}
	return a.takeCheckReport(answer.Step, c)
}

// quoteRemote returns what a remote has said, in quotes and safe to show.
func quoteRemote(text string) string { return fmt.Sprintf("%.300q", text) }

func (a *asker) takeSums(step *protocol.Step) error {
	state := a.state
	state.Unread = nil
	for _, c := range step.Columns {
		if c.Form != engine.AsUnknown {
			continue
		}
		name := a.table.view.Table.Columns[a.table.view.Table.Position(c.ID)].Name
		if state.Unread = append(state.Unread, name); c.Key {
			state.Skipped = fmt.Sprintf("at %s its key column %s has another type, which may respell the values", state.Peer, name)
			return a.end()
		}
	}
	return addTask(a.tx, 0, a.stream, step)
}

// takeCheckReport counts the rows that the remote has found to differ, and those that it left to this site to compare.
func (a *asker) takeCheckReport(report *protocol.Step, here comparison) error {
	for _, differing := range [][]protocol.RowState{report.Differing, here.differing} {
		if a.state.Found.Rows += int64(len(differing)); !a.state.Repair {
			a.showKeys(differing)
		} else if err := a.askLater(report, protocol.Repair, differing, 0); err != nil {
			return err
		}
	}
	if report.Tries+1 >= checkTries {
		a.state.Busy += int64(len(here.busy))
		return nil
	}
	return a.askLater(report, protocol.Check, here.busy, report.Tries+1)
}

func (a *asker) takeRepairReport(report *protocol.Step, here comparison) error {
	found := &a.state.Found
	repaired := min(report.Equal+here.equal, found.Rows)
	found.Rows, a.state.Repaired = found.Rows-repaired, a.state.Repaired+repaired
	if a.showKeys(report.Differing); report.Reason != "" {
		found.Refusal = quoteRemote(report.Reason)
	}
	for _, left := range [][]protocol.RowState{here.differing, here.busy} {
		if report.Tries+1 >= repairTries || !a.state.Repair {
			a.showKeys(left)
		} else if err := a.askLater(report, protocol.Repair, left, report.Tries+1); err != nil {
			return err
		}
	}
	return nil
}

// askLater has a question asked about some rows, once all that has come from the remote is applied.
func (a *asker) askLater(after *protocol.Step, kind protocol.Kind, rows []protocol.RowState, tries int) error {
	if len(rows) == 0 {
		return nil
	}
	step := after.Next(kind)
	for _, r := range rows {
		step.Rows = append(step.Rows, protocol.RowState{Row: r.Row})
	}
	step.Tries = tries
	return addTask(a.tx, 0, a.stream, step)
}

// showKeys adds to the keys that the outcome names.
func (a *asker) showKeys(rows []protocol.RowState) {
	found := &a.state.Found
	for _, r := range rows[:min(len(rows), max(shownKeys-len(found.Keys), 0))] {
		identity := slices.Clone(a.table.identity(r))
		for i, v := range identity {
			if v.Kind() == change.Blob {
				identity[i] = change.BlobOf(v.Bytes()[:min(len(v.Bytes()), keyLength)])
			}
		}
		key := exceptions.ValuesOf(store.CellsOf(a.table.view.Table.Table, identity)).String()
		if short := fmt.Sprintf("%.*s", keyLength, key); short != key {
			key = short + "..."
		}
		found.Keys = append(found.Keys, key)
	}
}

// finishTask ends one of the consolidated site's tasks.
func (a *asker) finishTask(k *task) error {
	switch kind := k.step.Kind; {
	case k.failure != nil:
		return a.fail("it cannot be read here: " + k.failure.Error())
	case k.sums != nil:
		return a.narrow(k)
	case k.keys != nil:
		if _, err := k.addTasksForKeys(a.tx, protocol.Check); err != nil {
			return err
		}
		seek := k.step.Next(protocol.Seek)
		seek.Ranges, seek.Hashes = k.keys.Ranges, k.keys.KeyHashes()
		return a.ask(seek)
	case kind == protocol.Check || kind == protocol.Repair:
		step, err := k.withRowStates(a.tx, a.table)
		if err != nil {
			return err
		}
		return a.ask(step)
	}
	return a.restart()
}

// narrow asks about the ranges whose sums differ.
func (a *asker) narrow(k *task) (err error) {
	if k.step.Ranges.Depth == 0 {
		a.state.Rows = k.sums.Rows
	}
	for _, step := range k.sums.Narrow(k.step, a.state.Rows) {
		if step.Kind == protocol.Seek {
			err = addTask(a.tx, 0, a.stream, step) // This site lists its own rows first.
		} else {
			err = a.ask(step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
