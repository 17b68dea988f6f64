package catalog

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A TargetDefinition is all that a remote is told of one of its targets.
type TargetDefinition struct {
	// Target names only columns that Source has.
	Target *Target `json:"target"`
	// Source is the table as its changes are sent. It is not among the remote's tables.
	Source *Table `json:"source"`
	// Engine names the SQL of Source's types, and Encoding how that database keeps text.
	Engine   string `json:"engine"`
	Encoding string `json:"encoding"`
	// Forms has one for each column of Source.
	Forms []Form `json:"forms"`
	// Filter changes when other rows of the table may be in the share.
	Filter string `json:"filter"`
}

// A Form describes a column for any engine.
type Form struct {
	// Type is the portable type that it is declared with. Held, if it is set, keeps all that it holds.
	Type string `json:"type"`
	Held string `json:"held,omitempty"`
	// Default is an encoded value that rows got when the column was added, or empty for NULL.
	Default []byte `json:"default,omitempty"`
}

// A LocalTarget is a target as the remote that has it knows it.
type LocalTarget struct {
	TargetDefinition
	// Mapping is the last that worked, or nil.
	Mapping *Mapping `json:"mapping,omitempty"`
	// Tables names all that it has been stored in, and that still have those names.
	Tables []string `json:"tables,omitempty"`
	// Problem says why the definition cannot be followed. It is set only until a definition that was waiting then is reached.
	Problem string `json:"problem,omitempty"`
}

// A Mapping says where a target stands in the remote's database. It remembers what it was made from, since
// names there depend on the renames that it has been through.
type Mapping struct {
	Naming
	Kind      TargetKind `json:"kind,omitempty"`
	Condensed bool       `json:"condensed,omitempty"`
	Complete  bool       `json:"complete,omitempty"`
	// Key holds the source's key columns.
	Key []change.ColumnID `json:"key,omitempty"`
	// Made is set if the agent made the table, and so may alter it as it needs.
	Made bool `json:"made,omitempty"`
	// Copy is set if it stands for the plain copy that was there before the target.
	Copy    bool           `json:"copy,omitempty"`
	Columns []MappedColumn `json:"columns"`
	// Computed names the columns or parameters that expressions fill, and Retired those that once had a source.
	Computed []string `json:"computed,omitempty"`
	Retired  []string `json:"retired,omitempty"`
}

// A Naming is a name at the remote, with that of its source and the one that the target gave it, if any.
type Naming struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Given  string `json:"given,omitempty"`
}

// A MappedColumn is a source column that the target stores.
type MappedColumn struct {
	ID change.ColumnID `json:"id"`
	Naming
	// Before names the column or parameter that gets the value before a change, if any.
	Before string `json:"before,omitempty"`
	// Optional is set for a column that the source gained later. A procedure may lack it.
	Optional bool `json:"optional,omitempty"`
}

// LocalTarget returns this site's target for a table of the consolidated site's, or nil.
func (t *Targeting) LocalTarget(table change.TableID) *LocalTarget {
	return find(t.LocalTargets, func(in *LocalTarget) bool { return in.Source.ID == table })
}

// LocalTargetAt returns the target that is stored in a table of this site's, or nil.
func (t *Targeting) LocalTargetAt(table string) *LocalTarget {
	return find(t.LocalTargets, func(in *LocalTarget) bool {
		return in.Mapping != nil && in.Mapping.Kind != TargetProcedure && SameName(in.Mapping.Name, table)
	})
}

// LastLocalTarget is like LocalTarget, and finds an idle one too.
func (t *Targeting) LastLocalTarget(table change.TableID) *LocalTarget {
	return find(slices.Concat(t.LocalTargets, t.Idle), func(in *LocalTarget) bool { return in.Source.ID == table })
}

// FilledBy returns the target, idle or not, that has filled a table of this site's, or nil. The copy that
// was there before it counts too. Such rows are not the site's own work, and may long have been deleted at the source.
func (t *Targeting) FilledBy(table *Table) *LocalTarget {
	return find(slices.Concat(t.LocalTargets, t.Idle), func(in *LocalTarget) bool {
		return in.Source.ID == table.ID || slices.ContainsFunc(in.Tables, func(name string) bool { return SameName(name, table.Name) })
	})
}

// Column returns the mapping of a source column, or nil. m may be nil.
func (m *Mapping) Column(id change.ColumnID) *MappedColumn {
	for i := 0; m != nil && i < len(m.Columns); i++ {
		if m.Columns[i].ID == id {
			return &m.Columns[i]
		}
	}
	return nil
}
