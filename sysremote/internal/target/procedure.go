package target

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// The parameters that every procedure has.
var procedureParameters = []string{engine.ProcedureResult, "suppression_ind", "src_commit_lsn", "src_trans_time"}

// Positions in procedureParameters.
const (
	paramOperation = iota
	paramSuppression
	paramCommit
	paramTime
)

// oldKeyPrefix starts the name of the parameter for a key column's value before the change.
const oldKeyPrefix = "X"

// The operations that a procedure is called for, and its results other than 0.
const (
	callInsert    = 16
	callUpdate    = 32
	callDelete    = 64
	callKeyUpdate = 128

	rowExists = 1
	noSuchRow = 100
)

var expectedResults = map[int64][]int64{
	callInsert: {rowExists}, callUpdate: {noSuchRow}, callDelete: {noSuchRow}, callKeyUpdate: {rowExists, noSuchRow},
}

// A procedureCaller calls a target's stored procedure for each event.
type procedureCaller struct {
	binding   *binding
	conflicts *conflictHandler
}

func (p *procedureCaller) write(events []event) error {
	b, suppression := p.binding, change.String(p.suppression())
	err := b.procedure.Calls(func(call engine.Call) error {
		for i := range events {
			e := &events[i]
			e.row[b.metadata[paramSuppression]] = suppression
			b.setSequence(e.row, paramCommit, e.position.commit)
			b.setTime(e.row, paramTime, e.position.time)
			if err := p.conflicts.writeOrHold(e, func(e *event) error { return p.callFor(call, e) }); err != nil {
				return err
			}
		}
		return nil
	})
	if ended, ok := errors.AsType[*engine.TransactionEndedError](err); ok {
		const remedy = "take ON CONFLICT ROLLBACK out of the tables that it writes"
		return &Problem{Cause: b.title + " cannot work: " + ended.Error(), Remedy: remedy}
	} else if refusal := engine.AsConstraintError(err); refusal != nil {
		return &Problem{Cause: b.title + " cannot work: " + refusal.Reason, Remedy: "change the procedure"}
	}
	return err
}

// suppression returns suppression_ind: for each column's parameter, 1 if it has lost its source and else 0.
func (p *procedureCaller) suppression() (digits string) {
	b := p.binding
	for i, field := range b.fields {
		isOldKey := slices.ContainsFunc(b.columns, func(c boundColumn) bool { return c.beforeField == i })
		switch {
		case isOldKey || slices.Contains(b.metadata[:], i):
		case hasName(b.filled, field.Name):
			digits += "0"
		default:
			digits += "1"
		}
	}
	return digits
}

func (p *procedureCaller) callFor(call engine.Call, e *event) error {
	operation := [...]int64{change.Insert: callInsert, change.Update: callUpdate, change.Delete: callDelete}[e.op]
	if e.op == change.Update && keyChanged(p.binding.def.Source, e.old, e.new) {
		operation = callKeyUpdate
	}
	e.row[p.binding.metadata[paramOperation]] = change.Int(operation)
	result, err := call(e.row, expectedResults[operation]...)
	switch {
	case err != nil || result == 0:
		return err
	case result == rowExists:
		return p.conflicts.resolve(e, hasRow, func() error { return p.callAgain(call, e, callUpdate) })
	case operation == callDelete:
		return p.conflicts.resolve(e, lacksRow, doNothing)
	}
	return p.conflicts.resolve(e, lacksRow, func() error { return p.callAgain(call, e, callInsert) })
}

// callAgain forces an event through, as an insert or as an update of the row with its new key.
func (p *procedureCaller) callAgain(call engine.Call, e *event, operation int64) error {
	e.row[p.binding.metadata[paramOperation]] = change.Int(operation)
	for _, c := range p.binding.columns {
		if c.beforeField >= 0 && operation == callInsert {
			e.row[c.beforeField] = change.NullValue()
		} else if c.beforeField >= 0 {
			e.row[c.beforeField] = e.row[c.field]
		}
	}
	_, err := call(e.row)
	return err
}
