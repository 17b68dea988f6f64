package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Schema reads and changes the application's side of a database. Changes are part of a transaction
// from Begin: one that fails leaves the database as it was, and the transaction goes on.
type Schema interface {
	// Engine names the SQL that this database exports.
	Engine() string
	// Dialect says how this database reads SQL: its quotes, comments and parameters.
	Dialect() sqltoken.Dialect
	// Fingerprint changes whenever a table, index, view or trigger does. It is cheap.
	Fingerprint() (string, error)
	// Describe returns the application's tables, without ids or any of the site's own fields.
	Describe() ([]*catalog.Table, error)
	// Caveats lists, a sentence each, what would not be replicated if these tables were
	// captured: triggers that cannot run on apply, writes that no trigger sees.
	Caveats(captured []*catalog.Table) ([]string, error)
	// Export returns what makes these tables at a remote. Each may lack some of its
	// columns here, and whatever names a missing column or table is left out. Rows are
	// not part of it, and the same schema always gives the same result. A table without columns
	// is a virtual one that is not replicated, and that a remote gets only along with all other tables.
	Export(tables []*catalog.Table) (SchemaDump, error)
	// RefineTypes returns an exported dump whose portable types keep all that some of its tables
	// really hold. It may read all their rows, and is needed only if another engine may build them.
	RefineTypes(dump SchemaDump, tables []*catalog.Table) (SchemaDump, error)
	// Build makes the database hold the tables of a dump. It creates those that are
	// missing, and adds missing columns to the others. It then calls load, and last creates
	// the missing indexes, views and triggers, and fills what is derived from the tables.
	// It names, a sentence each, what the dump's engine had and this one did not make.
	Build(dump SchemaDump, load func() error) (leftOut []string, err error)
	// CopyExtras copies into another database, inside its Build's load, the content that
	// is not replicated but that a whole copy needs, such as a spatial index.
	CopyExtras(to DB, dump SchemaDump) error
	Lineages

	// ApplyAlteration makes an alteration, and then all that Build makes. Rows that are there get a
	// new column's [catalog.Column.Filling], else its default; with neither, it may be added
	// without NOT NULL. A removed column that something of the remote's own needs is only
	// emptied. If rows are in the way, the error is a [*UnfitRowsError]. Install must come next.
	ApplyAlteration(a Alteration) (leftOut []string, err error)
	// Run runs statements as the application would, with its triggers, and lets them drop
	// columns. Nothing captured may be waiting. If captured is set, what they write is passed
	// on by Capture.Read, from the next transaction at the latest. Otherwise it never is, and
	// written lists the captured tables whose rows they may have changed. Check sees their
	// changes to the schema at once. A statement's own failure is a [*StatementError].
	Run(statements []string, captured bool) (written []*catalog.Table, err error)
}

// A SchemaDump is a schema on its way to a remote. Its JSON travels in messages.
type SchemaDump struct {
	// Engine names the SQL that Objects are written in.
	Engine  string   `json:"engine"`
	Objects []Object `json:"objects"`
	// Portable describes the same tables for another engine.
	Portable portable.Schema `json:"portable,omitzero"`
	// Settings belong to the whole database, such as its text encoding. They are
	// used only when it is created.
	Settings map[string]string `json:"settings,omitempty"`
	// MoneyDecimals is set if the tables hold a type of money whose decimals are a setting of the database.
	MoneyDecimals *int `json:"money_decimals,omitempty"`
	// LeftOut names, a sentence each, what the tables had and the remote will lack.
	// It stays at the consolidated site, since it names what is outside the share.
	LeftOut []string `json:"-"`
}

// An Object is one table, index, view, trigger or the like. Its fields mean what its engine says.
type Object struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	SQL  string `json:"sql"`
	// Table and Column name what it belongs to, if the SQL does not.
	Table  string `json:"table,omitempty"`
	Column string `json:"column,omitempty"`
}
