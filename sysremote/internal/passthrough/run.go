package passthrough

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Runner runs the SQL that the consolidated site has sent. The zero value is ready.
type Runner struct {
	// failed says why SQL has failed, by its commit. That is known only once its transaction has been rolled back.
	failed map[offsets.Offset]string
}

// Run carries out a Pass instruction, and returns how many changes it has held. If the SQL fails, all of
// it is rolled back and kept as an exception: to stop would also stop the SQL that could mend the cause.
func (r *Runner) Run(tx *site.Tx, in backlog.Instruction) (held int64, err error) {
	var s script
	if json.Unmarshal([]byte(in.Blob), &s) != nil {
		return 0, message.ErrDamaged
	}
	if reason, failed := r.failed[in.Commit]; failed {
		return s.keep(tx, reason)
	}
	err = s.run(tx)
	var reason string
	if _, failed := errors.AsType[*engine.StatementError](err); failed {
		reason = err.Error()
	} else if obstacle, is := errors.AsType[*schema.Obstacle](err); is {
		reason = obstacle.Cause
	} else {
		return 0, err
	}
	if r.failed == nil {
		r.failed = map[offsets.Offset]string{}
	}
	r.failed[in.Commit] = reason
	return 0, engine.ErrRetry
}

// run runs SQL that is only for remotes as this site's application would. Other SQL has been run above,
// so its writes do not go up: the tables are asked for instead, to be sure that they agree.
func (s script) run(tx *site.Tx) error {
	written, err := tx.DB.Schema().Run(s.Statements, s.Only)
	if err != nil {
		return err
	}
	drift, err := schema.DetectBeforeLogging(tx, !s.Only)
	switch {
	case err != nil:
		return err
	case drift.Obstacle != nil:
		return drift.Obstacle
	case s.Only:
		return nil
	}
	var touched []change.TableID
	for _, t := range written {
		touched = append(touched, t.ID)
	}
	for _, d := range drift.Tables {
		if d.Now != nil && (d.Doubt != "" || len(d.Now.Beyond(d.Table)) > 0) && !slices.Contains(touched, d.Table.ID) {
			touched = append(touched, d.Table.ID)
		}
	}
	if drift.Changed {
		err = schema.Sync(tx, drift, schema.SyncOptions{Unsent: true})
	}
	if err != nil || touched == nil {
		return err
	}
	return afterUncapturedWrites(tx, touched)
}

// afterUncapturedWrites does for some tables what logging their changes would have done.
func afterUncapturedWrites(tx *site.Tx, tables []change.TableID) error {
	if err := tx.Plan.RebuildFollowers(); err != nil {
		return err
	}
	if err := globalkey.Advance(tx); err != nil {
		return err
	}
	underFollows := tx.Plan.AnyInFollows(tables)
	if err := schema.RestateToRemotes(tx, schema.Restating{Tables: tables, Followers: underFollows}); err != nil {
		return err
	}
	return schema.AskForTables(tx, tables)
}

// keep makes an exception of SQL that has failed.
func (s script) keep(tx *site.Tx, reason string) (held int64, err error) {
	parent := tx.Catalog().Parent().Name
	e := store.Exception{
		Time: tx.Now(), Kind: store.Held, Site: parent, Op: change.Pass, Reason: "its PASSTHROUGH failed here, and was rolled back: " + reason,
		New: store.Cells{{Name: "sql", Value: change.String(strings.Join(s.Statements, ";\n"))}},
	}
	if s.Only {
		return 1, tx.Store.Exceptions.Add(e)
	}
	e.Kind = store.Conflict
	tx.Logger.Warnf("SQL that %s passed through failed here (%s). What it did to the replicated tables there still arrives.", parent, reason)
	return 0, tx.Store.Exceptions.Add(e)
}
