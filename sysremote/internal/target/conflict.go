package target

import (
	"errors"
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// The conflicts that an event can meet. Each ends a sentence that starts with the target's title.
const (
	hasRow   = "has a row with the key already"
	lacksRow = "has no such row"
)

// A conflictHandler carries out a target's CONFLICT ACTION, and keeps what is not written as exceptions.
type conflictHandler struct {
	session *apply.Session
	def     *catalog.TargetDefinition
	title   string
	ahead   Lookahead
	// retrying makes the action FORCE, and makes an error of what would be an exception.
	retrying bool
}

func (h *conflictHandler) action() catalog.ConflictAction {
	if h.retrying {
		return catalog.Force
	}
	return h.def.Target.Action
}

// writeOrHold calls write. It holds the event if it could not be rendered, or if the database refuses it.
func (h *conflictHandler) writeOrHold(e *event, write func(*event) error) error {
	if e.refusal == nil {
		err := write(e)
		if e.refusal = engine.AsConstraintError(err); e.refusal == nil {
			return err
		}
	}
	return h.skip(store.Held, e, h.title+" does not take it: "+e.refusal.Reason)
}

// resolve deals with an event that has met a conflict. force is what to do under FORCE.
func (h *conflictHandler) resolve(e *event, conflict string, force func() error) error {
	cause := h.title + " " + conflict
	switch h.action() {
	case catalog.Force:
		return force()
	case catalog.Ignore:
		if e.op == change.Delete {
			return nil
		}
		return h.skip(store.Conflict, e, cause+", and its CONFLICT ACTION is IGNORE")
	}
	cause, err := h.ahead.tolerate(&Problem{
		Cause:  cause + " (" + h.describe(e) + "), and its CONFLICT ACTION is STOP",
		Remedy: "put that row right, or run at the consolidated site: ALTER TARGET ... CONFLICT ACTION FORCE",
	}, h.def)
	if err != nil || h.def.Target.Kind == catalog.TargetTable {
		return err // If the target is about to be altered, a table gets all its rows again.
	}
	return h.skip(store.Held, e, cause)
}

func doNothing() error { return nil }

var opNouns = [...]string{change.Insert: "an insert", change.Update: "an update", change.Delete: "a delete"}

// describe names an event and the key of its row for a person.
func (h *conflictHandler) describe(e *event) string {
	row := e.old
	if row == nil {
		row = e.new
	}
	key := store.CellsOf(h.def.Source, h.def.Source.Identity(row))
	parts := collect(key, func(c store.Cell) string { return fmt.Sprintf("%s = %.100s", c.Name, c.Value) })
	return opNouns[e.op] + " of " + strings.Join(parts, ", ")
}

// skip keeps an event as an exception instead of writing it.
func (h *conflictHandler) skip(kind string, e *event, reason string) error {
	if h.retrying {
		return errors.New(reason)
	}
	s, source, op := h.session, h.def.Source, e.op
	if e.skipped = true; kind == store.Held {
		s.Held++
	}
	if op == change.Restate && e.new == nil {
		op = change.Delete
	}
	return s.Store.Exceptions.Add(store.Exception{
		Time: s.Now, Kind: kind, Site: s.Plan.Catalog().Parent().Name, Table: source.Name, TableID: source.ID, Op: op, Reason: reason,
		Old: store.CellsOf(source, e.old), New: store.CellsOf(source, e.new), Kept: e.position.cells(),
	})
}

// keepLocalValues records that values in the target's table t were replaced. undo is the change that would bring them back.
func (h *conflictHandler) keepLocalValues(t *catalog.Table, undo change.Change, kept change.Row, reason string) error {
	s := h.session
	return s.Store.Exceptions.Add(store.Exception{
		Time: s.Now, Kind: store.Conflict, Site: s.Plan.Catalog().Site, Table: t.Name, TableID: t.ID, Op: undo.Op,
		Reason: "it was in " + h.title + ", and " + reason,
		Old:    store.CellsOf(t, undo.Old), New: store.CellsOf(t, undo.New), Kept: store.CellsOf(t, kept),
	})
}

// cells returns a position as an exception stores it: in cells of Kept that belong to no column.
func (p logPosition) cells() store.Cells {
	return store.Cells{{Value: change.Int(p.commit)}, {Value: change.Int(p.intent)}, {Value: change.Int(p.time)}}
}

// Stamped reports whether an exception is a change that a target did not take. Its Kept is then a position in the log, not a row.
func Stamped(e *store.Exception) bool { return len(e.Kept) == 3 && e.Kept[0].Column == 0 }
