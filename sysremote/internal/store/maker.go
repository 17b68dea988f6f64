package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// These two tables are about the rows that remotes have sent to tables which are UPLOAD ONLY, and have not deleted yet.
// They have no user_name, since they outlast a new extraction: the remote may have kept its rows.
var (
	// Each such row by its name here, with the number of equal ones that the remote has, how many of those are gone here,
	// and bits for the columns that others have written.
	makerTable = engine.ControlTable{
		Name: "sysremotemaker", Key: []string{"name", "maker"},
		Columns: []engine.ControlColumn{blob("name"), text("maker"), integer("copies"), integer("gone"), integer("edited")},
	}
	// Each by its name at the remote, if that means another row here, or none.
	makerAliasTable = engine.ControlTable{
		Name: "sysremotemakeralias", Key: []string{"maker", "name"},
		Columns: []engine.ControlColumn{text("maker"), blob("name"), blob("identity")},
	}
)

// Makers stores which remote has made which row.
type Makers struct {
	conn
	noting bool
}

const whereMade = " WHERE name = ? AND maker = ?"

// Add records one more row of that name.
func (s Makers) Add(remote, name string) error {
	if err := s.note(remote, name); err != nil {
		return err
	}
	key := change.Row{change.BlobOf(name), change.String(remote)}
	inserted, err := s.db.Upsert(makerTable, nil, append(key, change.Int(1), change.Int(0), change.Int(0)))
	if err != nil || inserted > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET copies = copies + 1"+whereMade, key...)
}

// Made is what is known of a remote's rows of one name.
type Made struct {
	// Sent counts those that it has sent and still has, and Here those of them that are still here.
	Sent, Here int64
	edited     int64
}

// ColumnBit stands for a column among those that were edited. Columns of a wide table share bits.
func ColumnBit(id change.ColumnID) int64 { return 1 << (id % 63) }

// Edited reports whether another site than its maker may have written a column of the row.
func (m Made) Edited(id change.ColumnID) bool { return m.edited&ColumnBit(id) != 0 }

// Get returns the record of a name, which is zero if the remote has made no such row.
func (s Makers) Get(remote, name string) (Made, error) {
	row, err := s.one("SELECT copies, gone, edited FROM sysremotemaker"+whereMade, change.BlobOf(name), change.String(remote))
	if row == nil {
		return Made{}, err
	}
	return Made{Sent: row[0].Int(), Here: row[0].Int() - row[1].Int(), edited: row[2].Int()}, err
}

// Edit records that a site has written some columns of a row, unless that is its maker.
func (s Makers) Edit(name, writer string, columns int64) error {
	row, err := s.first("SELECT maker, edited FROM sysremotemaker WHERE name = ? AND copies > gone AND maker <> ?",
		change.BlobOf(name), change.String(writer))
	if row == nil || row[1].Int()&columns == columns {
		return err
	}
	if err := s.note(row[0].Bytes(), name); err != nil {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET edited = ?"+whereMade, change.Int(row[1].Int()|columns), change.BlobOf(name), row[0])
}

// Drop records that the remote has one row of that name less. One that is gone here goes first.
func (s Makers) Drop(remote, name string) error {
	if err := s.note(remote, name); err != nil {
		return err
	}
	key := change.Row{change.BlobOf(name), change.String(remote)}
	if n, err := s.db.Exec("DELETE FROM sysremotemaker"+whereMade+" AND copies = 1", key...); err != nil || n > 0 {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET copies = copies - 1, gone = CASE WHEN gone > 0 THEN gone - 1 ELSE 0 END"+whereMade, key...)
}

// Lose records that a row of that name is no longer here. Among equal rows, one of the preferred remote's goes first.
func (s Makers) Lose(name, preferred string) error {
	row, err := s.first("SELECT maker FROM sysremotemaker WHERE name = ? AND copies > gone ORDER BY CASE WHEN maker = ? THEN 0 ELSE 1 END",
		change.BlobOf(name), change.String(preferred))
	if row == nil {
		return err
	}
	if err := s.note(row[0].Bytes(), name); err != nil {
		return err
	}
	return s.exec("UPDATE sysremotemaker SET gone = gone + 1"+whereMade, change.BlobOf(name), row[0])
}

// SetAlias records the identity here of the row that a remote means by a name. It is empty if the row is not here.
func (s Makers) SetAlias(remote, name string, identity change.Row) error {
	if err := s.note(remote, name); err != nil {
		return err
	}
	return s.put(makerAliasTable, change.Row{change.String(remote), change.BlobOf(name), change.BlobOf(identity.Encode())})
}

// Alias returns what SetAlias has recorded.
func (s Makers) Alias(remote, name string) (identity change.Row, found bool, err error) {
	row, err := s.one("SELECT identity FROM sysremotemakeralias WHERE maker = ? AND name = ?", change.String(remote), change.BlobOf(name))
	if row == nil {
		return nil, false, err
	}
	identity, err = change.DecodeRow(row[0].Bytes())
	return identity, true, err
}

// DropAlias removes one, if it is there.
func (s Makers) DropAlias(remote, name string) error {
	n, err := s.db.Exec("DELETE FROM sysremotemakeralias"+whereMade, change.BlobOf(name), change.String(remote))
	if err != nil || n == 0 {
		return err
	}
	return s.note(remote, name)
}

// Forget removes all that a revoked remote has made.
func (s Makers) Forget(remote string) error {
	if err := s.exec("DELETE FROM sysremotemaker WHERE maker = ?", change.String(remote)); err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremotemakeralias WHERE maker = ?", change.String(remote))
}

// AnyAlias reports whether a remote has any.
func (s Makers) AnyAlias(remote string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremotemakeralias WHERE maker = ?", change.String(remote))
}
