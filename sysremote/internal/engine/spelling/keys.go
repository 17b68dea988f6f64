package spelling

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// KeysTable describes the table that holds each key which the application has spelt in its own way, under its usual spelling.
func KeysTable() engine.ControlTable {
	return engine.ControlTable{
		Name: "sysremotespelling", Key: []string{"usual"},
		Columns: []engine.ControlColumn{{Name: "usual", Kind: change.Blob}, {Name: "written", Kind: change.Blob}},
	}
}

// Keys reads and writes that table.
type Keys struct {
	DB engine.Control
	// Holds reports whether a row has the values that are present, as they are stored.
	Holds func(table *catalog.Table, values change.Row) (bool, error)
	// looked is set once it is known whether there are some.
	looked, some bool
}

// Reset must be called at the start of each transaction.
func (k *Keys) Reset() { k.looked = false }

func (k *Keys) none() (bool, error) {
	if k.looked {
		return !k.some, nil
	}
	k.some = false
	err := k.DB.QueryPage("SELECT 1 FROM sysremotespelling", nil, engine.Page{Limit: 1}, func(change.Row) error {
		k.some = true
		return nil
	})
	k.looked = err == nil
	return !k.some, err
}

func entryName(key, usually change.Row) change.Value {
	return change.Borrow(usually.Append(key.Append(nil)))
}

// written returns how a key's values are spelt here.
func (k *Keys) written(key, usually change.Row) (written change.Row, err error) {
	if none, err := k.none(); none || usually == nil || err != nil {
		return usually, err
	}
	written = usually
	const sql = "SELECT written FROM sysremotespelling WHERE usual = ?"
	err = k.DB.Query(sql, change.Row{entryName(key, usually)}, func(row change.Row) (err error) {
		written, err = change.DecodeRow(row[0].Bytes())
		return err
	})
	return written, err
}

func (k *Keys) record(key, usually, written change.Row) (err error) {
	if slices.Equal(usually, written) {
		_, err = k.DB.Exec("DELETE FROM sysremotespelling WHERE usual = ?", entryName(key, usually))
		return err
	}
	k.some = true
	_, err = k.DB.Upsert(KeysTable(), []string{"written"}, change.Row{entryName(key, usually), change.BlobOf(written.Encode())})
	return err
}
