package postgres

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// CheckConstants refuses a time without its zone, and money in the database's locale. A filter is evaluated with our
// settings, since it would move rows between shares unseen if it followed a change to the database's.
func (db *database) CheckConstants(table *catalog.Table, sql string) error {
	main, r := db.main, db.rows(table)
	if len(main.locale.settings) == 0 {
		return nil
	}
	f, err := r.compile(sql, enclosed(sql))
	if err != nil {
		return err
	}
	ours, err := f.constants(locale{})
	if err != nil {
		return r.expressionError(sql, err)
	}
	// Each setting is tried by itself. What cannot be read under it has only one meaning.
	for _, setting := range main.locale.settings {
		theirs, err := f.constants(locale{settings: []string{setting}})
		if err != nil && constraintErrorOf(err) == nil {
			return r.expressionError(sql, err)
		}
		for i := range min(len(ours), len(theirs)) {
			if meant := theirs[i].Text; meant != ours[i].Text {
				return r.expressionError(sql, fmt.Errorf("a filter does not go by the database's %s, so it would read %s where the "+
					"application reads %s; write the latter", setting, ours[i].Text, meant))
			}
		}
	}
	return nil
}

// constants returns the quoted ones as they are read under some settings, and written under ours.
func (f *rowExpression) constants(l locale) (constants sqltoken.Tokens, err error) {
	main, probe := f.db.main, "pg_temp."+f.alias()
	err = main.withSavepoint(func() error {
		if _, err := main.unprepared(f.probeSQL()); err != nil {
			return err
		}
		err := main.within(l, func() error {
			_, err := main.unprepared("ALTER TABLE " + probe + " ADD CHECK (" + f.sql + " IS NULL)")
			return err
		})
		if err != nil {
			return err
		}
		text, err := main.value("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = $1::text::regclass", probe)
		if err != nil {
			return err
		}
		constants = slices.DeleteFunc(ddl.Dialect().Scan(text), func(t sqltoken.Token) bool { return t.Kind != sqltoken.String })
		return main.exec("DROP TABLE " + probe)
	})
	return constants, err
}
