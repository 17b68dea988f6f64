// Package explain shows the changes in messages as SQL.
package explain

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/inbox"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// Messages writes the changes in messages to or from a site. The parts of one transaction must be given together.
func Messages(s *site.Site, messages [][]byte, w io.Writer) error {
	var opened []*message.Message
	plan, err := site.Get(s, func(tx *site.ControlTx) (*route.Plan, error) {
		for _, data := range messages {
			m, err := inbox.Open(tx, data)
			if err != nil {
				return nil, err
			}
			opened = append(opened, m)
		}
		return tx.Plan, nil
	})
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for len(opened) > 0 {
		first := opened[0]
		parts := map[int64][]byte{}
		opened = slices.DeleteFunc(opened, func(m *message.Message) bool {
			same := sameRange(first, m)
			if same {
				parts[m.Report.Part.Number] = m.Payload
			}
			return same
		})
		tables := func(id change.TableID) *catalog.Table {
			if c := plan.Catalog(); c.LocalTarget(id) != nil && first.Sender == c.Parent().Name {
				return plan.DescribeSource(id)
			}
			return plan.DescribeWide(id)
		}
		if err := writeRange(out, first, parts, tables, message.Limit(s.Options.MaxUnpacked)); err != nil {
			return err
		}
	}
	return out.Flush()
}

// sameRange reports whether two messages are parts of one range of the log, cut to one size.
func sameRange(a, b *message.Message) bool {
	sameStream := a.Sender == b.Sender && a.Recipient == b.Recipient && a.Channel == b.Channel
	return sameStream && a.Report.From == b.Report.From && a.Report.To == b.Report.To && a.Report.Part.Size == b.Report.Part.Size
}

func writeRange(out *bufio.Writer, m *message.Message, parts map[int64][]byte, tables message.Tables, limit message.Limit) error {
	r := m.Report
	fmt.Fprintf(out, "-- %s to %s, after offset %d; it has applied up to offset %d of %[2]s\n",
		m.Sender, m.Recipient, r.From.Offset, r.Received.Offset)
	if int64(len(parts)) < r.Part.Count {
		fmt.Fprintf(out, "-- %d of the transaction's %d parts: give them all to see its changes\n", len(parts), r.Part.Count)
		return nil
	}
	var readers []io.Reader
	for number := range r.Part.Count {
		readers = append(readers, bytes.NewReader(parts[number]))
	}
	begun := false
	for block, err := range message.DecodeAhead(io.MultiReader(readers...), tables, limit) {
		if err != nil {
			return fmt.Errorf("the message %s cannot be shown: %w", r.Header(), err)
		}
		for _, tx := range block.Transactions {
			if !begun {
				fmt.Fprintln(out, "BEGIN;")
			}
			for i := range tx.Changes {
				fmt.Fprintln(out, asSQL(tables(tx.Changes[i].Table), &tx.Changes[i]))
			}
			if begun = tx.Commit.Offset == 0; !begun {
				fmt.Fprintf(out, "COMMIT; -- offset %d\n", tx.Commit.Offset)
			}
		}
	}
	return nil
}

var instructions = map[change.Op]string{
	change.Define: "a new definition of the share", change.Wait: "a wait for other channels",
	change.Pass: "statements given under PASSTHROUGH", change.Compare: "a step of a verification",
	change.Recover: "a step of a recovery",
}

func describeInstruction(op change.Op, blob string) string {
	switch {
	case op.Is(change.KeyStep, blob):
		return "a step of agreeing a new key"
	case op.Is(change.Order, blob):
		return "an order to retry or discard exceptions"
	case op.Is(change.Fetch, blob):
		return "a step of fetching a large value"
	case op.Is(change.MakerNews, blob):
		return "which remotes have uploaded which rows"
	}
	return instructions[op]
}

func asSQL(t *catalog.Table, c *change.Change) string {
	if c.Op.Instructs() {
		return "-- " + describeInstruction(c.Op, c.New[0].Bytes())
	}
	table := portable.Quote(t.Name)
	// A comment must stay on its line, whatever the names hold.
	comment := func(text string) string { return "-- " + strings.NewReplacer("\n", " ", "\r", " ").Replace(text) }
	where := func() string { return " WHERE " + joinColumns(t, t.Identity(c.Old), "%s IS %s", " AND ") }
	values := func() string {
		return fmt.Sprintf(" INTO %s (%s) VALUES (%s);",
			table, joinColumns(t, c.New, "%s%.0s", ", "), joinColumns(t, c.New, "%.0s%s", ", "))
	}
	switch {
	case c.Op == change.Insert:
		return "INSERT" + values()
	case c.Op == change.Update:
		return "UPDATE " + table + " SET " + joinColumns(t, c.New, "%s = %s", ", ") + where() + ";"
	case c.Op == change.Delete:
		return "DELETE FROM " + table + where() + ";"
	case c.Op == change.Restate && c.Count == 0:
		return "DELETE FROM " + table + where() + "; -- restated"
	case c.Op == change.Restate:
		return fmt.Sprintf("REPLACE%s -- restated, count %d", values(), c.Count)
	case c.Op == change.Ask:
		return comment("asks for the row of " + table + where())
	case c.Op == change.BeginSweep:
		return comment("every row of " + table + " is to be restated")
	}
	return comment("the other rows of " + table + " are deleted")
}

// joinColumns formats the name and the literal of each value that is present.
func joinColumns(t *catalog.Table, row change.Row, format, separator string) string {
	var parts []string
	for i, v := range row {
		if v.Present() {
			parts = append(parts, fmt.Sprintf(format, portable.Quote(t.Columns[i].Name), v.String()))
		}
	}
	return strings.Join(parts, separator)
}
