package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

const (
	// countsTable is where GDAL keeps each layer's number of features. Every site counts its own, so it is not replicated.
	countsTable = "gpkg_ogr_contents"
	// countsColumn marks that table in a dump. In a dump without the mark, from an earlier release, it is replicated.
	countsColumn = "feature_count"
	// countingTrigger and a layer's name make the name of the trigger that counts its inserts.
	countingTrigger = "trigger_insert_feature_count_"
)

func (ps *parsedSchema) isGeoPackage() bool { return ps.find("gpkg_contents") != nil }

// ownCounts returns the table of feature counts, unless there is none or an earlier release has set it up to be replicated.
func (db *database) ownCounts(ps *parsedSchema) *schemaObject {
	if db.sharedCounts || slices.ContainsFunc(ps.triggers[countsTable], isCaptureTrigger) || !ps.isGeoPackage() {
		return nil
	}
	return ps.find(countsTable)
}

// addCounts gives a remote that has a GeoPackage's list of layers the table to count their features in.
func (e *schemaExporter) addCounts(counts *schemaObject) {
	if counts != nil && e.exported.has("gpkg_contents") && !e.exported.has(counts.name) {
		e.exported.add(counts.name)
		e.dump.Objects = append(e.dump.Objects, engine.Object{Kind: kindTable, Name: counts.name, SQL: counts.sql, Column: countsColumn})
	}
}

// countFeatures counts the layers whose counting triggers are new. A layer without such triggers gets NULL, and GDAL then counts it.
func (b *schemaBuilder) countFeatures() error {
	ps, err := b.db.loadSchema()
	if err != nil || !b.hasCounts || ps.find(countsTable) == nil {
		return err
	}
	const counts = "main." + countsTable
	err = b.db.conn.Run(
		"DELETE FROM "+counts+" WHERE lower(table_name) NOT IN (SELECT lower(name) FROM main.sqlite_master)",
		"UPDATE "+counts+" SET feature_count = NULL WHERE lower('"+countingTrigger+"' || table_name) NOT IN "+
			"(SELECT lower(name) FROM main.sqlite_master)")
	for _, o := range ps.ofKind(kindTrigger) {
		if err != nil || !hasPrefix(o.name, countingTrigger) {
			continue
		}
		sql := "REPLACE INTO " + counts + " (table_name, feature_count) SELECT ?1, (SELECT count(*) FROM main." + syntax.Quote(o.table) + ")"
		if !b.madeTriggers.has(o.name) {
			sql += " WHERE NOT EXISTS (SELECT 1 FROM " + counts + " WHERE lower(table_name) = lower(?1))"
		}
		_, err = b.db.conn.Exec(sql, change.String(o.table))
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
	if err != nil || !ps.isGeoPackage() {
		return err
	}
	if ps.find(extensionsTable) == nil {
		if err := db.ddl.run(createExtensions); err != nil {
			return err
		}
	}
	return db.conn.Run("INSERT INTO main." + extensionsTable + " (extension_name, definition, scope) " +
		"SELECT 'gdal_aspatial', " + listedDefinition + ", 'read-write' WHERE NOT EXISTS " +
		"(SELECT 1 FROM main." + extensionsTable + " WHERE extension_name = 'gdal_aspatial' AND table_name IS NULL)")
}

// undoHiding takes back what HideControlTables did.
func (u uninstaller) undoHiding(ps *parsedSchema) error {
	extensions := ps.find(extensionsTable)
	if extensions == nil || !ps.isGeoPackage() {
		return nil
	}
	if err := u.db.conn.Run("DELETE FROM main." + extensionsTable + " WHERE definition = " + listedDefinition); err != nil {
		return err
	}
	other, err := u.db.conn.First("SELECT 1 FROM main." + extensionsTable)
	if err != nil || other != nil || !strings.Contains(extensions.sql, addedMark) {
		return err
	}
	return u.db.ddl.run(extensions.dropSQL())
}
