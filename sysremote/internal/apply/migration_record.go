package apply

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// holdMigrationRecord holds a remote's change to a framework's record of migrations, unless the record here says the same.
// A remote's schema does not go up, so the framework would skip a migration that this site lacks. The row is not
// restated, since the remote's framework would then run the migration a second time.
func (a *remoteApplier) holdMigrationRecord(t *route.Table, c *change.Change) (held bool, err error) {
	positions := t.MigrationName()
	if t.Unfit != "" || !isWrite(c) && c.Op != change.Restate {
		return false, nil
	}
	name := c.New
	if c.Op == change.Delete {
		name = c.Old
	}
	if name = name[:len(t.Columns)].Only(positions); c.Op == change.Update && !hasValues(name) {
		return false, nil
	}
	if c.Op == change.Delete && !hasValues(name) {
		name = t.Identity(c.Old[:len(t.Columns)])
	}
	keyless := *t.Table
	keyless.Key = nil
	_, count, err := a.session.DB.Rows(&keyless).Find(name)
	if agrees := (count > 0) != (c.Op == change.Delete); agrees || err != nil {
		return false, err
	}
	reason := fmt.Sprintf("%s has run or undone a migration by itself, and its schema does not come up; "+
		"do the same here with the framework, and then discard this", a.remote.name)
	return true, a.session.addException(store.Held, a.remote.name, t, c, nil, reason)
}
