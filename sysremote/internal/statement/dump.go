package statement

import (
	"fmt"
	"strings"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Dump returns the statements that rebuild c's topology on a site that has the
// same tables and was made with init --empty. What c has from its consolidated
// site is left out.
func Dump(c *catalog.Catalog) string {
	var groups []string
	for _, group := range [][]string{
		dumpUserVersion(c), dumpKeys(c), dumpRules(c), dumpChannels(c), dumpGroups(c), dumpPublications(c),
		mapSlice(remotesOf(c), dumpRemote), dumpStandbys(c), dumpSubscriptions(c), dumpTargets(c),
	} {
		if len(group) > 0 {
			groups = append(groups, strings.Join(group, ";\n")+";\n")
		}
	}
	text := strings.Join(groups, "\n")
	// No statement sets these, and without them ALL TABLES would take in more, or have global keys.
	flags := mapSlice(c.Exclude, func(pattern string) string { return fmt.Sprintf(" --exclude %q", pattern) })
	if !c.GlobalKeys && c.Depth == 0 && c.Dealing.Seats > 0 {
		flags = append(flags, " --global-keys=false")
	}
	if len(flags) > 0 {
		text = "-- For a site made with: dbremote init --empty" + strings.Join(flags, "") + "\n" + text
	}
	return text
}

func dumpKeys(c *catalog.Catalog) (statements []string) {
	for _, t := range c.Tables {
		switch {
		case t.Inherited:
		case t.NoGlobalKeys && len(t.AllCounters()) > 0:
			statements = append(statements, "DROP GLOBAL AUTOINCREMENT ON "+quoteName(t.Name))
		case t.GlobalKeys && (!c.GlobalKeys || t.KeysByStatement):
			statements = append(statements, "SET GLOBAL AUTOINCREMENT ON "+quoteName(t.Name))
		}
	}
	return statements
}

func dumpRules(c *catalog.Catalog) (statements []string) {
	for _, r := range c.Rules {
		t := c.TableByID(r.Table)
		if t == nil || t.Inherited || r.Column != 0 && t.Position(r.Column) < 0 {
			continue
		}
		of, by := "", string(r.Method)
		if r.Column != 0 {
			of = " OF " + quoteName(t.Columns[t.Position(r.Column)].Name)
		}
		if r.Method == catalog.ByExpression {
			by = sqltoken.QuoteString(r.Expression)
		}
		statements = append(statements, "RESOLVE UPDATE"+of+" ON "+quoteName(t.Name)+" BY "+by)
	}
	return statements
}

func dumpChannels(c *catalog.Catalog) (statements []string) {
	for _, ch := range c.Channels {
		if ch.Inherited {
			continue
		}
		var tables []string
		for _, id := range ch.Tables {
			if t := c.TableByID(id); t != nil && t.Unfit == "" {
				tables = append(tables, "TABLE "+quoteName(t.Name))
			}
		}
		text := "CREATE CHANNEL " + quoteName(ch.Name) + " (" + strings.Join(tables, ", ") + ")"
		if ch.LinkName != "" {
			text += " TYPE " + quoteName(ch.LinkName)
		}
		statements = append(statements, text)
	}
	return statements
}

func dumpGroups(c *catalog.Catalog) (statements []string) {
	for _, g := range c.Groups {
		if g.Inherited {
			continue
		}
		channels := mapSlice(g.Channels, func(name string) string { return "CHANNEL " + quoteName(name) })
		text := fmt.Sprintf("CREATE MCG NAME %s (%s) SYNCHINTERVAL %d SYNCHMODE %s",
			quoteName(g.Name), strings.Join(channels, ", "), g.Interval, g.Mode)
		if g.Mode == offsets.InStep {
			text += fmt.Sprintf(" %d", g.Step)
		}
		statements = append(statements, text)
	}
	return statements
}

func dumpPublications(c *catalog.Catalog) (statements []string) {
	for _, p := range c.Publications {
		var parts []string
		for _, a := range p.Articles {
			if t := c.TableByID(a.Table); t != nil {
				parts = append(parts, "\n  "+dumpArticle(c, t, a))
			}
		}
		if except := c.ExceptPatterns(p); len(except) > 0 {
			parts = append(parts, "\n  ALL TABLES EXCEPT "+strings.Join(mapSlice(except, sqltoken.QuoteString), ", "))
		} else if p.All {
			parts = append(parts, "\n  ALL TABLES")
		}
		statements = append(statements, "CREATE PUBLICATION "+quoteName(p.Name)+" ("+strings.Join(parts, ",")+")")
	}
	return statements
}

func dumpArticle(c *catalog.Catalog, t *catalog.Table, a catalog.Article) string {
	text := "TABLE " + quoteName(t.Name) + columnList(t, a.Columns)
	if followed := c.TableByID(a.Follows); a.Follows != 0 && followed != nil {
		text += " FOLLOWS " + quoteName(followed.Name)
		if len(foreignKeysTo(t, followed)) > 1 || a.To != nil {
			text += columnList(t, a.Via)
		}
	}
	if a.Where != "" {
		text += " WHERE " + dumpFilter(a.Where)
	}
	if a.SubscribeBy != "" {
		text += " SUBSCRIBE BY " + dumpFilter(a.SubscribeBy)
	}
	if joining := c.TableByID(a.Joins); joining != nil {
		text += " SUBSCRIBE BY " + dumpJoin(t, joining, a)
	}
	if a.ReadOnly {
		text += " READ ONLY"
	}
	if a.UploadOnly {
		text += " UPLOAD ONLY"
	}
	if a.Handover {
		text += " ALLOW HANDOVER"
	}
	return text
}

// dumpFilter keeps a comment at the end of a stored filter from swallowing the clauses after it.
func dumpFilter(sql string) string {
	if strings.Contains(sql[strings.LastIndexByte(sql, '\n')+1:], "--") {
		return sql + "\n"
	}
	return sql
}

func dumpRemote(p *catalog.Peer) string {
	text := "GRANT REMOTE TO " + quoteName(p.Name)
	if p.LinkName != "" {
		text += " TYPE " + quoteName(p.LinkName)
	}
	if p.Address != p.Name {
		text += " ADDRESS " + sqltoken.QuoteString(p.Address)
	}
	if p.SendAt != nil {
		text += " SEND AT " + formatClock(*p.SendAt)
	} else if p.SendEvery != 0 {
		text += " SEND EVERY " + formatClock(p.SendEvery)
	}
	if p.ExpectEvery != 0 {
		text += " EXPECT EVERY " + formatClock(p.ExpectEvery)
	}
	if p.MaxMessage != 0 {
		text += fmt.Sprintf(" MAX MESSAGE %d", p.MaxMessage)
	}
	if p.KeepDays != 0 {
		text += fmt.Sprintf(" ONE WAY KEEP %d DAYS", p.KeepDays)
	}
	if p.KeyBlocks != 0 {
		text += fmt.Sprintf(" KEY BLOCKS %d", p.KeyBlocks)
	}
	if zone := p.Spelling.Zone(); zone != "" {
		text += " SPELLING DJANGO TIME ZONE '" + zone + "'"
	} else if p.Spelling != "" {
		text += " SPELLING " + strings.ToUpper(string(p.Spelling))
	}
	return text
}

func dumpSubscriptions(c *catalog.Catalog) (statements []string) {
	verbs := map[catalog.State][]string{
		catalog.Created: {"CREATE"},
		catalog.Started: {"CREATE", "START"},
		catalog.Stopped: {"CREATE", "START", "STOP"},
	}
	for _, sub := range c.Subscriptions {
		for _, verb := range verbs[sub.State] {
			statements = append(statements, verb+" SUBSCRIPTION "+subscriptionText(sub))
		}
	}
	return statements
}

// subscriptionText names a subscription as statements do.
func subscriptionText(sub catalog.Subscription) string {
	return "TO " + publicationAndValue(sub) + " FOR " + quoteName(sub.Remote)
}

func publicationAndValue(sub catalog.Subscription) string {
	if sub.Value == nil {
		return quoteName(sub.Publication)
	}
	return quoteName(sub.Publication) + " (" + sqltoken.QuoteString(*sub.Value) + ")"
}

// columnList returns a space and the columns in parentheses, or nothing if there are none.
func columnList(t *catalog.Table, ids []change.ColumnID) string {
	var names []string
	for _, id := range ids {
		if i := t.Position(id); i >= 0 {
			names = append(names, quoteName(t.Columns[i].Name))
		}
	}
	if names == nil {
		return ""
	}
	return " (" + strings.Join(names, ", ") + ")"
}

func formatClock(d time.Duration) string {
	seconds := int64(d / time.Second)
	return fmt.Sprintf("'%02d:%02d:%02d'", seconds/3600, seconds/60%60, seconds%60)
}

// quoteName quotes a name only if it is not one word. The grammars accept a keyword wherever they expect a name.
func quoteName(name string) string {
	if name != "" && strings.TrimFunc(name, inWord) == "" {
		return name
	}
	return sqltoken.QuoteName(name)
}
