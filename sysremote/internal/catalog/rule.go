package catalog

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// Method is how a conflict over one column is settled.
type Method string

// The methods of RESOLVE UPDATE.
const (
	ByRemote       Method = "REMOTE"
	ByConsolidated Method = "CONSOLIDATED"
	ByLatest       Method = "LATEST"
	BySum          Method = "SUM"
	ByMin          Method = "MIN"
	ByMax          Method = "MAX"
	ByExpression   Method = "EXPRESSION"
)

// A Rule settles conflicts over one column, or over all that have no rule of their own.
type Rule struct {
	Table change.TableID `json:"table"`
	// Column is 0 for the whole table.
	Column change.ColumnID `json:"column,omitempty"`
	Method Method          `json:"method"`
	// Expression may use :old, :local and :remote.
	Expression string `json:"expression,omitempty"`
}

// Rule returns the rule for one column: its own, else its table's, else that the remote wins.
func (c *Catalog) Rule(table change.TableID, column change.ColumnID) Rule {
	rule := Rule{Table: table, Method: ByRemote}
	for _, r := range c.Rules {
		if r.Table == table && r.Column == column {
			return r
		}
		if r.Table == table && r.Column == 0 {
			rule = r
		}
	}
	return rule
}

// HasRule reports whether a statement has given a rule to a column, or to its table.
func HasRule(c *Catalog, table change.TableID, column change.ColumnID) bool {
	return slices.ContainsFunc(c.Rules, func(r Rule) bool { return r.Table == table && (r.Column == 0 || r.Column == column) })
}

// UsesMethod reports whether any of a table's rules has that method.
func UsesMethod(c *Catalog, table change.TableID, method Method) bool {
	return slices.ContainsFunc(c.Rules, func(r Rule) bool { return r.Table == table && r.Method == method })
}
