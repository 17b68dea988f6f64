package schema

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// Question asks what is to become of a table that ALL TABLES passes by for its origins, or as a
// table that cannot be kept. Both are empty for any other table.
func Question(c *catalog.Catalog, t *catalog.Table, facts engine.Facts) (cause, choices string) {
	var origins, publish, leaveOut []string
	for _, p := range c.Publications {
		if p.Unkept(t) && !t.Captured && matters(c, t, facts) { // One that was replicated until now is an obstacle.
			return fmt.Sprintf("the table %s is not replicated, and does not follow other sites' changes: %s", t.Name, t.Unfit),
				"Change or drop it. Or, to accept that, " + remedy.SQL(LeaveOut(p, t))
		}
		doubts := c.Doubts(p, t)
		if doubts == nil || t.Screening == catalog.AwaitsLoad {
			continue
		}
		for _, origin := range doubts {
			origins = append(origins, origin.LastName())
		}
		publish = append(publish, fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s;", portable.Quote(p.Name), portable.Quote(t.Name)))
		leaveOut = append(leaveOut, LeaveOut(p, t))
	}
	if origins == nil {
		return "", ""
	}
	slices.Sort(origins)
	why := "it may hold rows of " + strings.Join(slices.Compact(origins), " or ") + " that not every remote is to have"
	if catalog.WasUnreplicated(c, t) {
		why = "the former release did not replicate it, and the rows in any copy that a remote has would be added to this one"
	}
	return fmt.Sprintf("the table %s is kept back, since %s", t.Name, why), fmt.Sprintf("To publish it, %s. To leave it out for good, %s",
		remedy.SQL(strings.Join(publish, " ")), remedy.SQL(strings.Join(leaveOut, " ")))
}

// matters reports whether anything is lost by a table that cannot be kept. A remote's own table is owed to nobody until it has
// remotes itself. But it may have to follow a replicated table, as an index or by a trigger.
func matters(c *catalog.Catalog, t *catalog.Table, facts engine.Facts) bool {
	hasTriggers := func(other *catalog.Table) bool { return other.Captured && len(other.Triggers) > 0 }
	return c.Depth == 0 || len(c.Peers) > 1 || t.Virtual || facts.LocalTriggers && slices.ContainsFunc(c.Tables, hasTriggers)
}

// LeaveOut returns the statement that takes a table out of a publication.
func LeaveOut(p *catalog.Publication, t *catalog.Table) string {
	return fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE %s;", portable.Quote(p.Name), portable.Quote(t.Name))
}

func isInQuestion(c *catalog.Catalog, t *catalog.Table, facts engine.Facts) bool {
	cause, _ := Question(c, t, facts)
	return cause != ""
}

func (s *syncer) warn() {
	logger, facts := s.tx.Logger, s.tx.DB.Facts()
	logger.WarnAll(s.drift.notes)
	for _, t := range s.next.Tables {
		was := s.former.Describe(t.ID)
		if cause, choices := Question(s.next, t, facts); cause != "" && (was == nil || !isInQuestion(s.former.Catalog(), was, facts)) {
			logger.Warnf("For now %s. %s", cause, choices)
		}
	}
	for _, d := range s.drift.Tables {
		t := s.next.Table(d.Table.Name)
		if nameReused := d.Now != nil && t != nil && t.ID != d.Table.ID; nameReused && t.Unfit == "" && !t.Captured {
			logger.Warnf("Table %s was renamed to %s, and publications have followed it. The new table %[1]s is in none.", d.Table.Name, d.Now.Name)
		}
	}
}

// UnfitWarning says why a table cannot be replicated, if it is there and nobody has excluded it. Otherwise it is "".
func UnfitWarning(t *catalog.Table) string {
	if t.Unfit == "" || t.Unfit == catalog.Gone || t.Excluded {
		return ""
	}
	return fmt.Sprintf("Table %s is not replicated: %s.", t.Name, strings.TrimRight(t.Unfit, ".;"))
}
