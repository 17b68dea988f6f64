package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// These two tables are about the rows that remotes have sent to tables which are UPLOAD ONLY, and have not deleted yet.
var (
	// Each such row by its name here, with the number of equal ones that the remote has, and how many of those are gone here.
	makerTable = engine.ControlTable{
		Name: "sysremotemaker", Key: []string{"name", "user_name"},
		Columns: []engine.ControlColumn{blob("name"), text("user_name"), integer("copies"), integer("gone")},
	}
	// Each by its name at the remote, if that means another row here, or none.
	makerAliasTable = engine.ControlTable{
		Name: "sysremotemakeralias", Key: []string{"user_name", "name"},
		Columns: []engine.ControlColumn{text("user_name"), blob("name"), blob("identity")},
	}
)

// Makers stores which remote has made which row.
type Makers struct{ conn }

const whereMade = " WHERE name = ? AND user_name = ?"

// Add records one more row of that name.
func (s Makers) Add(remote, name string) error {
	key := change.Row{change.BlobOf(name), change.String(remote)}
	inserted, err := s.db.Upsert(makerTable, nil, append(key, change.Int(1), change.Int(0)))
	if err != nil || inserted > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET copies = copies + 1"+whereMade, key...)
}

// Count returns how many rows of that name the remote has sent and still has, and how many of those are still here.
func (s Makers) Count(remote, name string) (sent, here int64, err error) {
	row, err := s.one("SELECT copies, gone FROM sysremotemaker"+whereMade, change.BlobOf(name), change.String(remote))
	if row == nil {
		return 0, 0, err
	}
	return row[0].Int(), row[0].Int() - row[1].Int(), err
}

// Drop records that the remote has one row of that name less. One that is gone here goes first.
func (s Makers) Drop(remote, name string) error {
	key := change.Row{change.BlobOf(name), change.String(remote)}
	if n, err := s.db.Exec("DELETE FROM sysremotemaker"+whereMade+" AND copies = 1", key...); err != nil || n > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET copies = copies - 1, gone = CASE WHEN gone > 0 THEN gone - 1 ELSE 0 END"+whereMade, key...)
}

// Lose records that a row of that name is no longer here. Among equal rows, one of the preferred remote's goes first.
func (s Makers) Lose(name, preferred string) error {
	row, err := s.first("SELECT user_name FROM sysremotemaker WHERE name = ? AND copies > gone ORDER BY CASE WHEN user_name = ? THEN 0 ELSE 1 END",
		change.BlobOf(name), change.String(preferred))
	if row == nil {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET gone = gone + 1"+whereMade, change.BlobOf(name), row[0])
}

// SetAlias records the identity here of the row that a remote means by a name. It is empty if the row is not here.
func (s Makers) SetAlias(remote, name string, identity change.Row) error {
	return s.put(makerAliasTable, change.Row{change.String(remote), change.BlobOf(name), change.BlobOf(identity.Encode())})
}

// Alias returns what SetAlias has recorded.
func (s Makers) Alias(remote, name string) (identity change.Row, found bool, err error) {
	row, err := s.one("SELECT identity FROM sysremotemakeralias WHERE user_name = ? AND name = ?", change.String(remote), change.BlobOf(name))
	if row == nil {
		return nil, false, err
	}
	identity, err = change.DecodeRow(row[0].Bytes())
	return identity, true, err
}

// DropAlias removes one, if it is there.
func (s Makers) DropAlias(remote, name string) error {
	return s.exec("DELETE FROM sysremotemakeralias WHERE user_name = ? AND name = ?", change.String(remote), change.BlobOf(name))
}

// AnyAlias reports whether a remote has any.
func (s Makers) AnyAlias(remote string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotemakeralias WHERE user_name = ?", change.String(remote))
}
