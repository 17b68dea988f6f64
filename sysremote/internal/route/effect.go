package route

import "example.org/dbremote/sysremote/internal/change"

// TellOrigin lets the origin have a change that [LogWriter.Add] has routed, and that a trigger here has made of one of the origin's.
// A remote has the rows restated, since its later changes in this transaction may write them again.
func (l *LogWriter) TellOrigin(t *Table, c *change.Change) error {
	if l.toOrigin == nil || l.toOrigin.share.View(t.ID) == nil {
		return nil
	} else if l.toOrigin.share.upward {
		return l.SendUp(c)
	}
	for _, row := range []change.Row{c.Old, c.New} {
		shared, err := l.toOrigin.share.View(t.ID).Contains(row)
		if shared {
			err = l.Restate(t, row, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
