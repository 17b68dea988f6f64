// Package capturesql composes the triggers that capture a table's writes, defines the entries that
// those log, and finds how a database's triggers differ from them. It never writes to a database.
package capturesql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// The capture table holds entries. Each is a tag and a list of values, and continues in rows without a tag if one row
// cannot hold it. Triggers that write this format live in users' files, so it may be extended but never changed.
const (
	Table      = dbschema.Prefix + "capture"
	commitView = dbschema.Prefix + "commit"
	// Width is the number of value columns. Each costs the application a byte and some time, used or not.
	Width = 12
	// IntentKeyWidth is the number of values at the start of an intent by which the AFTER trigger finds it.
	IntentKeyWidth = 3
)

// A Kind says which values an entry has. An image is a row's columns, and
// then its rowid if the tag has WithRowid. The time comes last if it has WithTime.
type Kind int64

// The kinds of entry.
const (
	// CommitMark is written by the application to say that a transaction ends here.
	CommitMark Kind = iota
	Inserted        // new image
	Updated         // old image, new image
	Deleted         // old image
	// MayBeReplaced is a row that REPLACE may be about to delete without firing a trigger. Its values are the positions of
	// a unique constraint's columns as text, the row's image, and the incoming row's values at those positions.
	MayBeReplaced
	// Intended is an intent: a BEFORE trigger logs it for an update or delete during which
	// other writes may be logged. Its values are a key, the old image and the new. If the
	// write happens, the AFTER trigger changes it to one of the next three.
	Intended
	// UpdatesAtOnce writes its row before any other write happens. For the next two, other writes may come first.
	UpdatesAtOnce
	UpdatesLater
	DeletesLater
	// UpdateEnded and DeleteEnded take the place of Updated and Deleted after an intent.
	UpdateEnded
	DeleteEnded
	// The next two are Updated and UpdateEnded with a [CompactLayout].
	CompactUpdated
	CompactUpdateEnded
)

// A tag is a table's id, these flags and a Kind.
const (
	KindMask   = 1<<4 - 1
	WithRowid  = 1 << 4
	WithTime   = 1 << 5
	TableShift = 6
)

// ValueColumns returns the names v0, v1 and so on.
func ValueColumns(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = "v" + strconv.Itoa(i)
	}
	return names
}

// Objects returns the capture table, and the view through which an application marks a
// commit. The table has an explicit key so that VACUUM does not renumber its rows.
func Objects() []engine.Object {
	return []engine.Object{
		{Kind: dbschema.KindTable, Name: Table, SQL: "CREATE TABLE " + Table + " (n INTEGER PRIMARY KEY, total, tag, " +
			syntax.Commas(ValueColumns(Width)) + ", " + randomColumn + ")"},
		{Kind: dbschema.KindView, Name: commitView, SQL: "CREATE VIEW " + commitView + " AS SELECT NULL AS mark"},
		// A mark with nothing before it would only wake the agent.
		{Kind: dbschema.KindTrigger, Name: commitView + "_mark", SQL: fmt.Sprintf("CREATE TRIGGER %[1]s_mark INSTEAD OF INSERT ON %[1]s BEGIN "+
			"INSERT INTO %[2]s (tag) SELECT %[3]d WHERE EXISTS (SELECT 1 FROM %[2]s); END", commitView, Table, CommitMark)},
	}
}

// logSQL returns the statements that write one entry. source returns the query for some
// of its values, which gives at most one row.
//
// total_changes() grows with each of a connection's statements, a trigger's too, so an
// entry whose total is not above the last one's was written by another connection.
func logSQL(tag string, values []string, source func(values []string) string) string {
	var b strings.Builder
	names, head := []string{"total", "tag"}, []string{"total_changes()", tag}
	for part := range slices.Chunk(values, Width) {
		columns := syntax.Commas(append(names, ValueColumns(len(part))...))
		fmt.Fprintf(&b, "  INSERT INTO %s (%s) %s;\n", Table, columns, source(append(head, part...)))
		names, head = nil, nil
	}
	return b.String()
}

// randomColumn gives each captured row a random number. By it a peer tells a change that
// a backup has brought back from an equal one that was made after the restore.
const randomColumn = "salt DEFAULT (random() >> 32)"
