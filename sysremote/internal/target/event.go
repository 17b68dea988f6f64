package target

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// An event is one change to one row, on its way to a target.
type event struct {
	// op is Insert, Update, Delete or Restate. A Restate says that there are count rows equal to new, and has only a key in old.
	op change.Op
	// old and new are whole rows of the source.
	old, new change.Row
	count    int64
	position logPosition

	// render sets these, laid out as the target's fields. row has the values after the event, or before a delete.
	// identity finds the stored row that the event starts from.
	row, identity change.Row
	// refusal is why the event could not be rendered or written.
	refusal *engine.ConstraintError
	// skipped is set once it is kept as an exception, and notFound for a delete that found no row.
	skipped, notFound bool
}

// A logPosition is the offset of a transaction in the consolidated site's log, the number
// of an event within it, and the time of the commit in Unix milliseconds.
type logPosition struct{ commit, intent, time int64 }

// sourceRow returns the row that the event leaves behind, or the one that it deletes.
func (e *event) sourceRow() change.Row {
	if e.new != nil {
		return e.new
	}
	return e.old
}

// keyChanged reports whether an update gives a row another key.
func keyChanged(t *catalog.Table, old, updated change.Row) bool {
	return slices.ContainsFunc(t.Key, func(i int) bool { return old[i] != updated[i] })
}

// render gives events the values that the target stores: it converts text, and evaluates expressions.
func (b *binding) render(events []event) error {
	width := len(b.fields)
	values := make(change.Row, len(events)*width)
	var computed []*event
	var inputs []change.Row
	for i := range events {
		e := &events[i]
		e.row = values[i*width : (i+1)*width : (i+1)*width]
		if input := b.renderColumns(e); input != nil && len(b.expressions) > 0 {
			computed, inputs = append(computed, e), append(inputs, input)
		}
	}
	for _, x := range b.expressions {
		if err := b.evaluate(x, computed, inputs); err != nil {
			return err
		}
	}
	for i := range events {
		if e := &events[i]; b.table != nil && e.identity == nil && e.op != change.Insert && e.refusal == nil {
			e.identity = b.table.identity(e.row)
		}
	}
	return nil
}

// renderColumns fills the fields that come straight from source columns.
// It returns the row to evaluate expressions on, or nil if they are not needed.
func (b *binding) renderColumns(e *event) (row change.Row) {
	needed := b.used
	// A delete from a table needs only the key, so it must not fail on another value that cannot be converted.
	keyOnly := e.new == nil && b.mapping.Kind == catalog.TargetTable && b.def.Source.Keyed(e.old)
	if keyOnly {
		needed = b.def.Source.Key
	}
	if row, e.refusal = b.converter.convert(e.sourceRow(), needed); e.refusal != nil {
		return nil
	}
	for _, c := range b.columns {
		e.row[c.field] = row[c.source]
	}
	if e.op != change.Restate {
		b.renderOldValues(e)
	}
	if keyOnly || e.refusal != nil {
		return nil
	}
	return row
}

// renderOldValues fills the before images, and the identity of a row whose key changes.
func (b *binding) renderOldValues(e *event) {
	source := b.def.Source
	needed := source.Key
	if b.def.Target.BeforePrefix != "" {
		needed = b.used
	}
	var old change.Row
	if old, e.refusal = b.converter.convert(e.old, needed); e.refusal != nil {
		return
	}
	if e.op == change.Update && b.table != nil && keyChanged(source, e.old, e.new) {
		e.identity = make(change.Row, len(e.row))
	}
	for _, c := range b.columns {
		if e.identity != nil && slices.Contains(source.Key, c.source) {
			e.identity[c.field] = old[c.source]
		}
		if c.beforeField >= 0 && old != nil {
			e.row[c.beforeField] = old[c.source]
		} else if c.beforeField >= 0 {
			e.row[c.beforeField] = change.NullValue()
		}
	}
}

// evaluate runs an expression on all the inputs at once. If that fails, it bisects them to find those that it fails on.
func (b *binding) evaluate(x boundExpression, events []*event, inputs []change.Row) error {
	if len(events) == 0 {
		return nil
	}
	results, err := x.formula.Values(inputs)
	refusal, half := engine.AsConstraintError(err), len(events)/2
	switch {
	case refusal == nil:
		for i, v := range results {
			events[i].row[x.field] = v
		}
		return err
	case half == 0:
		events[0].refusal = &engine.ConstraintError{Reason: "the expression for " + b.fields[x.field].Name + " fails: " + refusal.Reason}
		return nil
	}
	if err := b.evaluate(x, events[:half], inputs[:half]); err != nil {
		return err
	}
	return b.evaluate(x, events[half:], inputs[half:])
}

// setSequence stores a number in the type of one of the metadata fields. In each type it sorts as the number does.
func (b *binding) setSequence(row change.Row, metadata int, n int64) {
	i := b.metadata[metadata]
	switch field := &b.fields[i]; {
	case field.Declared == "pg_lsn":
		row[i] = change.String(fmt.Sprintf("%X/%X", n>>32, uint32(n)))
	case field.Type == portable.Blob:
		row[i] = change.Borrow(binary.BigEndian.AppendUint64(make([]byte, 8, 16), uint64(n)))
	case field.Type == portable.Text || field.Type == portable.Padded:
		row[i] = change.String(fmt.Sprintf("%016d", n))
	default:
		row[i] = change.Int(n)
	}
}

// setTime stores a time in the type of one of the metadata fields: as Unix milliseconds, or as text in UTC.
func (b *binding) setTime(row change.Row, metadata int, millis int64) {
	i := b.metadata[metadata]
	switch field := &b.fields[i]; {
	case field.Type == portable.Integer:
		row[i] = change.Int(millis)
	case strings.Contains(field.Declared, "(0)"):
		row[i] = change.String(time.UnixMilli(millis).UTC().Format(time.DateTime))
	default:
		row[i] = change.String(time.UnixMilli(millis).UTC().Format(time.DateTime + ".000"))
	}
}
