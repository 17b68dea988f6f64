package catalog

import (
	"encoding/json"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// Targeting is a catalog's part on tables that a remote stores as something other than a copy.
type Targeting struct {
	// Targets are those of this site's remotes.
	Targets []*Target `json:"targets,omitempty"`
	// LocalTargets are this site's own, which its consolidated site has declared.
	LocalTargets []*LocalTarget `json:"intakes,omitempty"`
	// Idle are those whose tables have left the share. They go on where they were if those come back.
	Idle []*LocalTarget `json:"idle,omitempty"`
}

// A Target says how one remote stores one published table. Source columns go by id, so a rename changes nothing here.
type Target struct {
	Remote string         `json:"remote"`
	Table  change.TableID `json:"table"`
	// Name is the table or procedure at the remote. Empty means the source's name.
	Name string     `json:"name,omitempty"`
	Kind TargetKind `json:"kind,omitempty"`
	// Condensed, Complete and BeforePrefix are for a CCD.
	Condensed    bool   `json:"condensed,omitempty"`
	Complete     bool   `json:"complete,omitempty"`
	BeforePrefix string `json:"before_prefix,omitempty"`
	// Columns is empty for all that are published.
	Columns     []TargetColumn     `json:"columns,omitempty"`
	Expressions []TargetExpression `json:"expressions,omitempty"`
	CodePages   []CodePage         `json:"code_pages,omitempty"`
	// KeepNames is RENAME COLUMN OFF.
	KeepNames bool           `json:"keep_names,omitempty"`
	Action    ConflictAction `json:"action,omitempty"`
}

// TargetKind is a target's TYPE.
type TargetKind string

// The kinds of target.
const (
	TargetTable     TargetKind = ""
	TargetProcedure TargetKind = "STOREDPROC"
	TargetCCD       TargetKind = "CCD"
)

// ConflictAction says what becomes of a change that does not find the target as it expects.
type ConflictAction string

// The conflict actions.
const (
	Force  ConflictAction = ""
	Ignore ConflictAction = "IGNORE"
	Stop   ConflictAction = "STOP"
)

// A TargetColumn is a source column that the target stores.
type TargetColumn struct {
	Source change.ColumnID `json:"source"`
	// Name is what follows AS, or empty.
	Name string `json:"name,omitempty"`
}

// A TargetExpression fills the target's column Name, in the target's own SQL.
type TargetExpression struct {
	Name  string           `json:"name"`
	Parts []ExpressionPart `json:"parts"`
}

// An ExpressionPart is some SQL, and then a source column unless that is 0.
type ExpressionPart struct {
	SQL    string          `json:"sql,omitempty"`
	Column change.ColumnID `json:"column,omitempty"`
}

// A CodePage names, as IANA does, the true encoding of some source columns.
type CodePage struct {
	Name    string            `json:"name"`
	Columns []change.ColumnID `json:"columns"`
}

// Target returns how a remote stores a table, or nil if as a plain copy.
func (t *Targeting) Target(remote string, table change.TableID) *Target {
	return find(t.Targets, func(target *Target) bool { return target.Remote == remote && target.Table == table })
}

// Uses reports whether the target stores a source column, or has it as an operand.
func (t *Target) Uses(id change.ColumnID) bool {
	return len(t.Columns) == 0 || slices.ContainsFunc(t.Columns, func(c TargetColumn) bool { return c.Source == id }) ||
		slices.ContainsFunc(t.Expressions, func(e TargetExpression) bool { return e.Uses(id) })
}

// SourceColumns returns each place where the target names a column of its source.
func (t *Target) SourceColumns() (ids []*change.ColumnID) {
	for i := range t.Columns {
		ids = append(ids, &t.Columns[i].Source)
	}
	for _, e := range t.Expressions {
		for i := range e.Parts {
			if e.Parts[i].Column != 0 {
				ids = append(ids, &e.Parts[i].Column)
			}
		}
	}
	for _, page := range t.CodePages {
		for i := range page.Columns {
			ids = append(ids, &page.Columns[i])
		}
	}
	return ids
}

// Uses reports whether a source column is an operand.
func (e TargetExpression) Uses(id change.ColumnID) bool {
	return slices.ContainsFunc(e.Parts, func(p ExpressionPart) bool { return p.Column == id })
}

// Signature is the same for targets that differ in nothing but their remote, and empty for nil.
func (t *Target) Signature() string {
	if t == nil {
		return ""
	}
	alike := *t
	alike.Remote = ""
	encoded, _ := json.Marshal(alike) // Plain values always encode.
	return string(encoded)
}
