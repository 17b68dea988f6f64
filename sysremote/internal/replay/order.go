package replay

import (
	"errors"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/exceptions"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// An order to retry or discard that fails stops nothing. Its transaction is rolled back, and run again only to record the failure.

func (a *peerApplier) carryOutOrder(tx *site.Tx, in backlog.Instruction) error {
	if a.orderFailure != nil {
		return exceptions.RecordFailure(tx.ControlTx, a.orderFailure)
	}
	return exceptions.HandleOrder(tx, in)
}

// orderFailed reports whether a transaction's error is that of an order, which would fail again.
func (a *peerApplier) orderFailed(err error) bool {
	t := a.current
	if t == nil || t.instruction == nil || !t.instruction.Op.Is(change.Order, t.instruction.Blob) || a.orderFailure != nil {
		return false
	}
	if errors.Is(err, engine.ErrBusy) || errors.Is(err, engine.ErrFull) || schema.IsObstacle(err) || a.writer.Context().Err() != nil {
		return false
	}
	a.orderFailure = err
	return true
}
