package sysremote

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/statement"
	"example.org/dbremote/sysremote/internal/store"
)

// A pass is the SQL of one PASSTHROUGH, as it travels.
type pass struct {
	Statements []string `json:"statements"`
	// Only is set if the consolidated site has not run it too.
	Only bool `json:"only,omitempty"`
}

// passDown logs SQL for its remotes, and runs it here unless it is only for them. What it does
// here is replicated like any other write, so remotes that were not named come to agree too.
func (w *shift) passDown(given statement.Passthrough) (notes []string, err error) {
	p := pass{Only: given.Only}
	for _, sql := range given.Statements {
		p.Statements = append(p.Statements, sql.Text)
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	for _, name := range given.Remotes {
		if !w.catalog().Peer(name).Extracted {
			notes = append(notes, fmt.Sprintf("The SQL is not passed to %s, which has not been extracted.", name))
		} else if err := w.announce(name, change.Pass, encoded); err != nil {
			return nil, err
		}
	}
	if given.Only {
		return notes, nil
	}
	if _, err := w.db.Schema().Run(p.Statements, true); err != nil {
		if failure, ok := errors.AsType[*engine.Failure](err); ok {
			at := given.Statements[failure.Statement]
			err = fmt.Errorf("line %d, column %d: the database refuses this SQL, so nothing was changed or sent: %w", at.Line, at.Column, failure)
		}
		return nil, err
	}
	found, err := w.surveyor().survey()
	if found.obstacle != nil {
		return nil, fmt.Errorf("nothing was changed or sent, since after this SQL %w", found.obstacle)
	}
	// A server shows what was written only once that is committed.
	for done := w.db.Facts().LogCapture; !done && err == nil; {
		done, err = w.catchUp()
	}
	return notes, err
}

// passThrough runs SQL that the consolidated site has sent. If that fails, all of it is rolled
// back and kept as an exception: to stop would also stop the SQL that could mend the cause.
func (b *backlog) passThrough(in instruction) error {
	var p pass
	if json.Unmarshal([]byte(in.blob), &p) != nil {
		return message.ErrDamaged
	}
	if reason, failed := b.failedPasses[in.Commit]; failed {
		return b.keepPass(p, reason)
	}
	err := b.runPass(p)
	_, failed := errors.AsType[*engine.Failure](err)
	blocked, blocks := errors.AsType[*obstacle](err)
	switch {
	case failed:
		b.failedPasses[in.Commit] = err.Error()
	case blocks:
		b.failedPasses[in.Commit] = blocked.cause
	default:
		return err
	}
	return engine.ErrRetry
}

// runPass runs SQL that is only for remotes as this site's application would. Other SQL has been
// run above, so its writes do not go up: the tables are asked for instead, to be sure that they agree.
func (b *backlog) runPass(p pass) error {
	written, err := b.db.Schema().Run(p.Statements, p.Only)
	if err != nil {
		return err
	}
	found, err := b.surveyor().surveyAs(!p.Only)
	switch {
	case err != nil:
		return err
	case found.obstacle != nil:
		return found.obstacle
	case p.Only:
		return nil
	}
	var ids []change.TableID
	for _, t := range written {
		ids = append(ids, t.ID)
	}
	for _, d := range found.drifts {
		if d.Now != nil && (d.Doubt != "" || len(d.Now.Beyond(d.Table)) > 0) && !slices.Contains(ids, d.Table.ID) {
			ids = append(ids, d.Table.ID)
		}
	}
	if found.changed {
		m := b.mending(found)
		m.quiet = true
		err = m.run()
	}
	if err != nil || ids == nil {
		return err
	}
	if err := errors.Join(b.plan.RebuildMembership(), b.keyKeeper().advanceKeys(false)); err != nil {
		return err
	}
	following := slices.ContainsFunc(ids, func(id change.TableID) bool { return b.plan.Table(id).InFollows() })
	if err := b.restateBelow(ids, nil, following); err != nil {
		return err
	}
	return b.askForTables(ids)
}

// askForTables asks the consolidated site for every row of those that are inherited.
func (b *backlog) askForTables(ids []change.TableID) error {
	return b.logFor(b.peer, func(log *route.Log) error {
		for _, id := range ids {
			if !b.plan.Table(id).Inherited {
				continue
			}
			if err := log.Tell(&change.Change{Op: change.BeginSweep, Table: id}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *backlog) keepPass(p pass, reason string) error {
	e := store.Exception{
		Time: b.now(), Kind: store.Held, Site: b.peer, Op: change.Pass, Reason: "its PASSTHROUGH failed here, and was rolled back: " + reason,
		New: store.Cells{{Name: "sql", Value: change.String(strings.Join(p.Statements, ";\n"))}},
	}
	if p.Only {
		b.total.Held++
	} else {
		e.Kind = store.Conflict
		b.warnf("SQL that %s passed through failed here (%s). What it did to the replicated tables there still arrives.", b.peer, reason)
	}
	return b.store.AddException(e)
}
