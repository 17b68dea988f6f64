package statement

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

func dumpTargets(c *catalog.Catalog) (statements []string) {
	for _, target := range c.Targets {
		if t := c.TableByID(target.Table); t != nil && t.Unfit == "" {
			statements = append(statements, dumpTarget(t, target))
		}
	}
	return statements
}

func dumpTarget(t *catalog.Table, target *catalog.Target) string {
	text := "CREATE TARGET FOR " + quoteName(target.Remote) + " TABLE " + quoteName(t.Name)
	add := func(present bool, clause string) {
		if present {
			text += clause
		}
	}
	name := quoteName(target.Name)
	if strings.EqualFold(name, "DEFAULT") {
		name = sqltoken.QuoteName(name)
	}
	add(target.Name != "", " NAME "+name)
	add(target.Kind != catalog.TargetTable, " TYPE "+string(target.Kind))
	add(target.Condensed, " CONDENSED")
	add(target.Complete, " COMPLETE")
	add(target.BeforePrefix != "", " BEFORE IMAGE PREFIX "+sqltoken.QuoteString(target.BeforePrefix))
	columns := dumpTargetColumns(t, target.Columns)
	add(columns != "", "\n  COLUMNS ("+columns+")")
	for _, e := range target.Expressions {
		sql, whole := targetExpressionText(t, e.Parts)
		add(whole, "\n  EXPRESSION ("+sqltoken.QuoteString(sql)+" TARGET "+quoteName(e.Name)+")")
	}
	for _, page := range target.CodePages {
		columns := columnList(t, page.Columns)
		add(columns != "", "\n  CODEPAGE "+sqltoken.QuoteString(page.Name)+columns)
	}
	add(target.KeepNames, "\n  RENAME COLUMN OFF")
	add(target.Action != catalog.Force, "\n  CONFLICT ACTION "+string(target.Action))
	return text
}

func dumpTargetColumns(t *catalog.Table, columns []catalog.TargetColumn) string {
	var items []string
	for _, c := range columns {
		i := t.Position(c.Source)
		if i < 0 {
			continue
		}
		item := quoteName(t.Columns[i].Name)
		if c.Name != "" {
			item += " AS " + quoteName(c.Name)
		}
		items = append(items, item)
	}
	return strings.Join(items, ", ")
}
