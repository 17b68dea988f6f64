package engine

import "example.org/dbremote/sysremote/internal/catalog"

// Counters reads and moves what the database draws numbers from. All numbers of one that counts down are negated, but for Draw's.
type Counters interface {
	// Describe returns the application's sequences, and the keys that are Bounded.
	Describe() ([]Sequence, error)
	// Export adds to a dump what makes sequences that none of its tables needs.
	Export(dump SchemaDump, sequences []string) (SchemaDump, error)
	// Prepare makes a counter one that Set can move, if the database needs a change of schema for that. Capture.Install must follow.
	Prepare(counter catalog.TableCounter) error
	// Read returns where each counter stands.
	Read(counters []catalog.TableCounter) ([]Position, error)
	// Highest returns the greatest number up to a limit in the column that a counter fills, and false if there is none.
	Highest(counter catalog.TableCounter, limit int64) (highest int64, found bool, err error)
	// Set has a Movable counter give only numbers above last. It never moves one back.
	Set(counter catalog.TableCounter, last int64) error
	// Draw uses up the next id of a table's key, whose counter is Movable.
	Draw(key catalog.TableCounter) (int64, error)
}

// A Sequence is a counter as the database describes it. Tables and columns go by name.
type Sequence struct {
	Name string
	// Max is lowered to what the columns hold that get its numbers. Step is negative if it counts down.
	Start, Max, Step int64
	// Fills lists the columns that get its numbers as they are, and Tables all that own it or name it in a default.
	Fills  []Filled
	Tables []string
	// Denied is set if the user may not move it.
	Denied bool
}

// Filled is a column that a sequence fills.
type Filled struct {
	Table, Column string
	// Bounded is set if a constraint or the partitions may refuse a number that is higher than expected.
	Bounded bool
}

// A Position is where a counter stands.
type Position struct {
	// Last is the number that the next will follow, and Max the highest that it can give.
	Last, Max int64
	// Movable is not set if the database has no such counter, or the user may not move it.
	Movable bool
	// Written is set if this transaction may have put numbers into its column that it takes no notice of.
	Written bool
}
