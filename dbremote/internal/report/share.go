package report

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote"
)

// ShareChange returns a line on the rows that a remote would gain and lose.
func ShareChange(c sysremote.ShareChange) string {
	var gained, lost int64
	var tables []string
	for _, t := range c.Tables {
		gained, lost = gained+t.Gained, lost+t.Lost
		text := t.Table
		if t.Gained > 0 {
			text += fmt.Sprintf(" +%d", t.Gained)
		}
		if t.Lost > 0 {
			text += fmt.Sprintf(" -%d", t.Lost)
		}
		tables = append(tables, text)
	}
	line := fmt.Sprintf("%s would gain %s and lose %s", c.Remote, Counted(gained, "row"), Counted(lost, "row"))
	switch {
	case c.Revoked && c.Extracted:
		line = fmt.Sprintf("%s would be revoked, and keep %s without further changes", c.Remote, Counted(lost, "row"))
		tables = nil
	case c.Revoked:
		line, tables = c.Remote+" would be revoked", nil
	case !c.Extracted:
		line += ", once it is extracted"
	}
	if tables == nil {
		return line + "."
	}
	return line + ": " + strings.Join(tables, ", ") + "."
}

func describeSubscription(s sysremote.Subscription) string {
	if s.Value == nil {
		return s.Publication
	}
	return s.Publication + " ('" + strings.ReplaceAll(*s.Value, "'", "''") + "')"
}
