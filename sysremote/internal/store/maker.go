package store

import (
	"slices"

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
	makerRows, makerAliasRows = keyed(makerTable), keyed(makerAliasTable)
)

// Makers stores which remote has made which row.
type Makers struct {
	conn
	noting bool
}

// Add records one more row of that name.
func (s Makers) Add(remote, name string) error {
	made, err := s.Get(remote, name)
	if err != nil {
		return err
	}
	made.Sent, made.Here = made.Sent+1, made.Here+1
	return s.save(remote, name, made)
}

func (s Makers) save(remote, name string, m Made) error {
	if err := s.note(remote, name); err != nil {
		return err
	}
	key := change.Row{change.BlobOf(name), change.String(remote)}
	if m.Sent <= 0 {
		return s.remove(makerRows, key...)
	}
	return s.set(makerRows, append(key, change.Int(m.Sent), change.Int(m.Sent-m.Here), change.Int(m.edited)))
}

// Made is what is known of a remote's rows of one name.
type Made struct {
	// Sent counts those that it has sent and still has, and Here those of them that are still here.
	Sent, Here int64
	edited     int64
	maker      string
}

func readMade(r change.Row) Made {
	return Made{maker: r[1].Bytes(), Sent: r[2].Int(), Here: r[2].Int() - r[3].Int(), edited: r[4].Int()}
}

// ColumnBit stands for a column among those that were edited. Columns of a wide table share bits.
func ColumnBit(id change.ColumnID) int64 { return 1 << (id % 63) }

// Edited reports whether another site than its maker may have written a column of the row.
func (m Made) Edited(id change.ColumnID) bool { return m.edited&ColumnBit(id) != 0 }

// Get returns the record of a name, which is zero if the remote has made no such row.
func (s Makers) Get(remote, name string) (Made, error) {
	row, err := s.get(makerRows, change.BlobOf(name), change.String(remote))
	if row == nil {
		return Made{}, err
	}
	return readMade(row), err
}

// Of returns the records of the remotes that have made a row of that name which is still here.
func (s Makers) Of(name string) (all []Made, err error) {
	rows, err := s.find(makerRows, change.BlobOf(name))
	for _, row := range rows {
		if made := readMade(row); made.Here > 0 {
			all = append(all, made)
		}
	}
	return all, err
}

// Edit records that a site has written some columns of a row, unless that is its maker.
func (s Makers) Edit(name, writer string, columns int64) error {
	all, err := s.Of(name)
	at := slices.IndexFunc(all, func(m Made) bool { return m.maker != writer })
	if at < 0 || all[at].edited&columns == columns {
		return err
	}
	all[at].edited |= columns
	return s.save(all[at].maker, name, all[at])
}

// Drop records that the remote has one row of that name less. One that is gone here goes first.
func (s Makers) Drop(remote, name string) error {
	made, err := s.Get(remote, name)
	if err != nil {
		return err
	}
	made.Sent, made.Here = made.Sent-1, min(made.Here, made.Sent-1)
	return s.save(remote, name, made)
}

// Lose records that a row of that name is no longer here. Among equal rows, one of the preferred remote's goes first.
func (s Makers) Lose(name, preferred string) error {
	all, err := s.Of(name)
	if len(all) == 0 {
		return err
	}
	made := all[max(slices.IndexFunc(all, func(m Made) bool { return m.maker == preferred }), 0)]
	made.Here--
	return s.save(made.maker, name, made)
}

// SetAlias records the identity here of the row that a remote means by a name. It is empty if the row is not here.
func (s Makers) SetAlias(remote, name string, identity change.Row) error {
	if err := s.note(remote, name); err != nil {
		return err
	}
	return s.set(makerAliasRows, change.Row{change.String(remote), change.BlobOf(name), change.BlobOf(identity.Encode())})
}

// Alias returns what SetAlias has recorded.
func (s Makers) Alias(remote, name string) (identity change.Row, found bool, err error) {
	row, err := s.get(makerAliasRows, change.String(remote), change.BlobOf(name))
	if row == nil {
		return nil, false, err
	}
	identity, err = change.DecodeRow(row[2].Bytes())
	return identity, true, err
}

// DropAlias removes one, if it is there.
func (s Makers) DropAlias(remote, name string) error {
	if _, found, err := s.Alias(remote, name); !found || err != nil {
		return err
	}
	if err := s.remove(makerAliasRows, change.String(remote), change.BlobOf(name)); err != nil {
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
