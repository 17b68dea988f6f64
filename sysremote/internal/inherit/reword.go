package inherit

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// A definition comes in another engine's words than the last if a standby of that engine has been promoted. Its types,
// constraints and triggers then differ only as translations do, and the database keeps those that it has.

func (a *definitionApplier) reworded() bool {
	return a.last.Dump.Engine != "" && a.last.Dump.Engine != a.def.Dump.Engine
}

// sameNames reports whether the definition has the tables and columns of the last one.
func (a *definitionApplier) sameNames() bool {
	return slices.EqualFunc(a.last.Tables, a.def.Tables, func(was, now *catalog.Table) bool {
		sameColumn := func(a, b catalog.Column) bool { return a.ID == b.ID && a.Name == b.Name }
		return was.ID == now.ID && was.Name == now.Name && slices.EqualFunc(was.Columns, now.Columns, sameColumn)
	})
}

// namesOnly reduces an alteration to the tables and columns that it adds, drops and renames.
func namesOnly(alteration engine.Alteration) engine.Alteration {
	alteration.From = alteration.To
	for i, t := range alteration.Tables {
		if t.Now != nil {
			was := *t.Now
			kept := slices.DeleteFunc(slices.Clone(t.Now.Columns), func(c catalog.Column) bool { return t.Was.Position(c.ID) < 0 })
			was.Columns = slices.Concat(kept, t.Was.Beyond(t.Now))
			alteration.Tables[i].Was = &was
		}
	}
	return alteration
}
