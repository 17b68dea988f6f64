// Package target stores a published table at a remote as something other than a copy: as a table with
// other names or computed columns, as a history of changes (a CCD), or through a stored procedure.
// The published table is the target's source. docs/targets.md gives the rules.
//
// The consolidated site describes each target with [Define]. At the remote, an [Updater] takes those
// definitions: it works out which source column goes where (mapping.go), creates or alters the
// table (ddl.go), and checks the result against the database (bind.go).
//
// An [Applier] then hands each change to its target's receiver, which queues it as an event. Events get
// their target's values (event.go), and are written by a tableWriter, a ccdWriter or a procedureCaller.
// One that cannot be written becomes an exception (conflict.go), for a [Retrier] to write later.
// When the source sends all its rows again (sweep.go), a ledger tells what the target has had already.
package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

// collect returns f of each item.
func collect[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// hasName reports whether a name is among some, in any letter case.
func hasName(names []string, name string) bool { return slices.ContainsFunc(names, sameName(name)) }

func sameName(name string) func(string) bool {
	return func(other string) bool { return catalog.SameName(name, other) }
}

func containsAll(all, some []int) bool {
	return !slices.ContainsFunc(some, func(i int) bool { return !slices.Contains(all, i) })
}
