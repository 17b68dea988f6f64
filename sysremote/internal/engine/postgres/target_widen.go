package postgres

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

func (t targets) Widen(table string, c catalog.Column, wanted string) error {
	if values.Widens(wanted, c.Type) && (c.Type != "text" || wanted == c.Type) {
		return nil
	}
	whole, _ := t.Quoted(table)
	name := quote(c.Name)
	convert := func(to, using string) error {
		return t.Alter("ALTER TABLE " + whole + " ALTER " + name + " TYPE " + to + " USING " + using + "::" + to)
	}
	if values.Widens(c.Type, wanted) {
		return convert(wanted, name)
	}
	// The rows may be history that is never sent again, so no value may change.
	for _, candidate := range []string{wanted, "numeric", "text"} {
		for _, using := range []string{name, name + "::text"} {
			var changed [][][]byte
			refused := t.try(func() (err error) {
				changed, err = t.db.main.unprepared("SELECT 1 FROM " + whole + " WHERE " + using + "::" + candidate + "::text::" + c.Type +
					"::text IS DISTINCT FROM " + name + "::text LIMIT 1")
				return err
			})
			if err := ignoreConstraintError(refused); err != nil {
				return err
			} else if refused == nil && len(changed) == 0 && values.Widens(wanted, candidate) {
				return convert(candidate, using)
			}
		}
	}
	return nil
}
