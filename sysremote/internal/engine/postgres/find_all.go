package postgres

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

func (db *database) FindAll(table *catalog.Table, keys []change.Row) ([]change.Row, error) {
	r := db.rows(table)
	s, err := r.info()
	if err != nil {
		return nil, err
	}
	arrays, values := s.newArrays(s.table.Key), make(change.Row, len(s.table.Key))
	for _, key := range keys {
		for i, column := range s.table.Key {
			values[i] = key[column]
		}
		if err := arrays.add(values); err != nil {
			return nil, err
		}
	}
	on := s.hasValues(s.table.Key, arrays.values())
	sql := "SELECT " + s.all() + ", u.n FROM " + arrays.from() + " JOIN " + s.only + " t ON " + on
	result, err := r.db.tx.reader().runInSavepoint(statement{sql: sql, args: arrays.args(), formats: allBinary})
	if err != nil {
		return nil, err
	}
	found := make([]change.Row, len(keys))
	for _, texts := range result.Rows {
		found[number(texts[len(s.names)])-1] = s.decode(texts)
	}
	return found, nil
}
