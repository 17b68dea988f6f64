package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// Targets stores another site's table as something other than a copy: under another name, through
// expressions or through a procedure. It works in a transaction from Begin. Where the database objects
// to what it is given, the error is a [*ConstraintError] in its own words, and the transaction goes on.
type Targets interface {
	// Encoding names the database's text encoding, by its IANA name if it has one.
	Encoding() (string, error)
	// Table returns the table of that name in any letter case, or nil. A view is refused.
	Table(name string) (*TargetTable, error)
	// Procedures returns the procedures of that name. They may differ in their parameters.
	Procedures(name string) ([]Procedure, error)
	// Formula prepares an expression. Its result is cast to the type into, unless that is empty.
	Formula(e Expression, into string) (Formula, error)
	// Type returns how a column that keeps another site's values is declared here.
	Type(t SourceType) (string, error)
	// Spelling returns a name that the agent has made up, in the letter case that SQL gives it without quotes.
	Spelling(name string) string
	// Quoted returns how SQL names a table, and how it does after RENAME TO.
	Quoted(table string) (whole, bare string)
	// MakeRoom creates the schema that a new table of that name belongs in, if there are such and it is missing.
	MakeRoom(table string) error
	// IndexSQL returns the statement that makes an index under a name that is free.
	IndexSQL(table string, columns []string, unique bool) (string, error)
	// Widen makes a column take the values of a type that [Targets.Type] has returned. It changes none that it has.
	Widen(table string, column catalog.Column, wanted string) error
	// Alter runs a statement that changes the schema.
	Alter(sql string) error
	// Attempt runs steps, and takes back all that they did if they fail.
	Attempt(steps func() error) error
}

// A TargetTable is a table as [Schema.Describe] gives it, and what else a mapping must know.
type TargetTable struct {
	*catalog.Table
	// Types holds the portable type that is nearest to each column's.
	Types []portable.Type
	// Indexes has the key's too, but none that is partial or starts with an expression.
	Indexes []Index
	// Stored returns a value in the class in which a column would keep it.
	Stored func(column int, v change.Value) change.Value
}

// An Index lists the positions of its leading columns. It is Unique only if they are all that it has.
type Index struct {
	Columns []int
	Unique  bool
}

// A SourceType is a column's type at another site.
type SourceType struct {
	// Declared is in the words of Engine, and is used if that is this one and has the type.
	Engine, Declared string
	Portable         portable.Type
}

// An Expression is SQL with values between its pieces, so it has one more piece than operands.
type Expression struct {
	Pieces   []string
	Operands []Operand
}

// An Operand is a position in the rows that a Formula is given, and what [Targets.Type] has returned for it.
type Operand struct {
	Column int
	Type   string
}

// A Formula is an expression that the database has accepted. Its operands are bound.
type Formula interface {
	// Type returns how a column that keeps its results is declared.
	Type() string
	// Values returns its result for each row. If it fails on any, the error is a [*ConstraintError].
	Values(rows []change.Row) ([]change.Value, error)
}

// A Procedure gives its result in the parameter that is named operation.
type Procedure interface {
	Parameters() []Parameter
	// Vet refuses a procedure that can be seen not to work, whatever it is given.
	Vet() error
	// Calls runs work, during which nothing else may write the application's tables. What the calls
	// write sets off triggers, and is captured, as if the application had written it. If they write
	// a captured table that is Inherited, the error is a [*ConstraintError], and the transaction must be given up.
	Calls(work func(Call) error) error
}

// A Call takes a value for each parameter. If the procedure fails, or gives a result
// other than 0 and those expected, its writes are undone and the error is a [*ConstraintError].
type Call func(arguments change.Row, expected ...int64) (result int64, err error)

// A Parameter is one of a Procedure's.
type Parameter struct {
	// Declared is its type in the engine's words, or empty, and Type the nearest portable type.
	Name, Declared string
	Type           portable.Type
}

// ProcedureResult names the parameter in which a procedure gives its result.
const ProcedureResult = "operation"

// Unexpected returns the error for a result that a procedure must not give.
func Unexpected(result string) *ConstraintError {
	return &ConstraintError{Reason: "it gave the result " + result}
}

// WritesInherited returns the error for a procedure that writes a table which comes from the consolidated site.
func WritesInherited(table string) *ConstraintError {
	return &ConstraintError{Reason: "it writes to " + table + ", which is a copy of the consolidated site's table"}
}

// A TransactionEndedError says that a procedure has rolled the transaction back. Nothing more may be written.
type TransactionEndedError struct{ Reason string }

func (e *TransactionEndedError) Error() string {
	return "it has ended the agent's transaction (" + e.Reason + ")"
}
