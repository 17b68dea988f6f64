package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

const (
	// countsTable is where GDAL keeps each layer's number of features. Every site counts its own, so it is not replicated.
	countsTable = "gpkg_ogr_contents"
	// countingTrigger and a layer's name make the name of the trigger that counts its inserts.
	countingTrigger = "trigger_insert_feature_count_"
)

// ownCounts returns the table of feature counts, unless there is none or an earlier release has set it up to be replicated.
func (db *database) ownCounts(ps *dbschema.Schema) *dbschema.Object {
	if db.sharedCounts || slices.ContainsFunc(ps.Triggers[countsTable], capturesql.IsTrigger) || !ps.IsGeoPackage() {
		return nil
	}
	return ps.Find(countsTable)
}

// countFeatures counts the layers whose counting triggers are new. A layer without such triggers gets NULL, and GDAL then counts it.
func (b *schemaBuilder) countFeatures() error {
	ps, err := b.db.loadSchema()
	if err != nil || !b.hasCounts || ps.Find(countsTable) == nil {
		return err
	}
	const counts = "main." + countsTable
	err = b.db.conn.Run(
		"DELETE FROM "+counts+" WHERE lower(table_name) NOT IN (SELECT lower(name) FROM main.sqlite_master)",
		"UPDATE "+counts+" SET feature_count = NULL WHERE lower('"+countingTrigger+"' || table_name) NOT IN "+
			"(SELECT lower(name) FROM main.sqlite_master)")
	for _, o := range ps.OfKind(dbschema.KindTrigger) {
		if err != nil || !dbschema.HasPrefix(o.Name, countingTrigger) {
			continue
		}
		sql := "REPLACE INTO " + counts + " (table_name, feature_count) SELECT ?1, (SELECT count(*) FROM main." + syntax.Quote(o.Table) + ")"
		if !b.madeTriggers.Has(o.Name) {
			sql += " WHERE NOT EXISTS (SELECT 1 FROM " + counts + " WHERE lower(table_name) = lower(?1))"
		}
		_, err = b.db.conn.Exec(sql, change.String(o.Table))
	}
	return err
}

// GDAL shows every table as a layer, unless the file says that it lists its tables without geometry.
// What the agent adds to say so is known by its mark.
const (
	addedMark        = "added by dbremote"
	listedDefinition = "'http://gdal.org/geopackage_aspatial.html (" + addedMark + ")'"
	extensionsTable  = "gpkg_extensions"
	createExtensions = "CREATE TABLE main." + extensionsTable + " (table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, " +
		"definition TEXT NOT NULL, scope TEXT NOT NULL, /* " + addedMark + " */ " +
		"CONSTRAINT ge_tce UNIQUE (table_name, column_name, extension_name))"
)

func (s schemaManager) HideControlTables() error {
	db := s.db
	ps, err := db.loadSchema()
	if err != nil || !ps.IsGeoPackage() {
		return err
	}
	if ps.Find(extensionsTable) == nil {
		if err := db.ddl.run(createExtensions); err != nil {
			return err
		}
	}
	return db.conn.Run("INSERT INTO main." + extensionsTable + " (extension_name, definition, scope) " +
		"SELECT 'gdal_aspatial', " + listedDefinition + ", 'read-write' WHERE NOT EXISTS " +
		"(SELECT 1 FROM main." + extensionsTable + " WHERE extension_name = 'gdal_aspatial' AND table_name IS NULL)")
}

// undoHiding takes back what HideControlTables did.
func (u uninstaller) undoHiding(ps *dbschema.Schema) error {
	extensions := ps.Find(extensionsTable)
	if extensions == nil || !ps.IsGeoPackage() {
		return nil
	}
	if err := u.db.conn.Run("DELETE FROM main." + extensionsTable + " WHERE definition = " + listedDefinition); err != nil {
		return err
	}
	other, err := u.db.conn.First("SELECT 1 FROM main." + extensionsTable)
	if err != nil || other != nil || !strings.Contains(extensions.SQL, addedMark) {
		return err
	}
	return u.db.ddl.run(extensions.DropSQL())
}
