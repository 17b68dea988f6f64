package catalog

import (
	"slices"
	"strings"
)

// migrationRecords has the tables in which frameworks record their migrations, each with the ways in which its columns may name one.
var migrationRecords = map[string][]string{
	"django_migrations":          {"app name"},
	"alembic_version":            {"version_num"},
	"_yoyo_migration":            {"migration_id"},
	"migratehistory":             {"name"},
	"schema_migrations":          {"version", "filename"}, // Rails, Ecto, dbmate, golang-migrate, Sequel
	"schema_info":                {"version"},
	"knex_migrations":            {"name"},
	"sequelizemeta":              {"name"},
	"_prisma_migrations":         {"migration_name"},
	"__drizzle_migrations":       {"hash"},
	"kysely_migration":           {"name"},
	"mikro_orm_migrations":       {"name"},
	"migrations":                 {"migration batch", "timestamp name"}, // Laravel, TypeORM
	"phinxlog":                   {"version"},
	"__efmigrationshistory":      {"MigrationId"},
	"flyway_schema_history":      {"script"},
	"databasechangelog":          {"id author filename"},
	"room_master_table":          {"identity_hash"},
	"grdb_migrations":            {"identifier"},
	"goose_db_version":           {"version_id"},
	"gorp_migrations":            {"id"},
	"__diesel_schema_migrations": {"version"},
	"_sqlx_migrations":           {"version"},
	"seaql_migrations":           {"version"},
	"_sqlite_migrations":         {"migration_set name"},

	"doctrine_migration_versions": {"version"},
}

// MigrationName returns the positions of the columns that name a migration, if the table is a framework's record of those. Else it is nil.
func (t *Table) MigrationName() (positions []int) {
	for _, columns := range migrationRecords[Fold(t.Name[strings.LastIndex(t.Name, ".")+1:])] {
		positions = nil
		for name := range strings.FieldsSeq(columns) {
			positions = append(positions, t.Column(name))
		}
		if !slices.Contains(positions, -1) {
			return positions
		}
	}
	return nil
}

// IsDjango reports whether the database has Django's record of migrations, published or not.
func IsDjango(c *Catalog) bool {
	return slices.ContainsFunc(c.Tables, func(t *Table) bool {
		return t.Unfit != Gone && SameName(t.Name[strings.LastIndex(t.Name, ".")+1:], "django_migrations")
	})
}
