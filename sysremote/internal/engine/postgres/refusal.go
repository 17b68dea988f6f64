package postgres

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// refusedSQL finds the tables whose UPDATE and DELETE the server would refuse if they were captured, each with the reason.
// Whole old rows do not go with a publication that leaves out a column, and from version 18 generated columns count.
const refusedSQL = `WITH other AS MATERIALIZED (
		SELECT oid, pubname, to_jsonb(p)->>'pubgencols' <> 's' AS omits_generated
		FROM pg_publication p WHERE pubname <> '` + ourName + `' AND (pubupdate OR pubdelete)),
	omitting AS MATERIALIZED (SELECT pubname FROM other WHERE omits_generated),
	generated AS (SELECT attrelid, attname, attgenerated FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
		WHERE attgenerated <> '' AND ` + logsGeneratedSQL + `)
	SELECT coalesce(pg_partition_root(id)::oid, id) AS root, min(reason) AS reason FROM (
		SELECT prrelid, format('the publication %I lists its columns, and the server would then refuse its updates; '
			'publish it there without a list', pubname)
		FROM other JOIN pg_publication_rel r ON prpubid = other.oid WHERE to_jsonb(r)->>'prattrs' IS NOT NULL
		UNION ALL SELECT attrelid, format('its column %I is generated but not STORED, and the server would then refuse its updates; '
			'make it a STORED one', attname) FROM generated WHERE attgenerated = 'v'
		UNION ALL SELECT attrelid, format('the publication %I leaves out its generated column %I, and the server would then refuse '
			'its updates; ALTER PUBLICATION %1$I SET (publish_generated_columns = stored) mends that', pubname, attname)
		FROM omitting, pg_get_publication_tables(pubname::text) t JOIN generated ON attrelid = t.relid
	) refused(id, reason) GROUP BY 1`

// releaseSQL gives each table or partition that capture would make unwritable, and the statements that undo its setup.
const releaseSQL = `SELECT c.oid::regclass::text, concat_ws('; ',
		CASE WHEN r.oid IS NOT NULL THEN 'ALTER PUBLICATION ` + ourName + ` DROP TABLE ONLY ' || c.oid::regclass END,
		CASE WHEN relation IS NOT NULL THEN concat('ALTER TABLE ONLY ', c.oid::regclass, ' REPLICA IDENTITY ', ` + formerIdentitySQL + `,
			'; DELETE FROM ` + identityTable + ` WHERE relation::oid = ', c.oid) END)
	FROM (` + refusedSQL + `) refused CROSS JOIN LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) part(id)
	JOIN pg_class c ON c.oid = id AND pg_has_role(c.relowner, 'USAGE')
	LEFT JOIN pg_publication_rel r ON prrelid = id AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = '` + ourName + `')
	LEFT JOIN ` + identityTable + ` ON relation = id AND c.relreplident = 'f' ` + formerIndexSQL + `
	WHERE r.oid IS NOT NULL OR relation IS NOT NULL`

// markRefused makes unfit the tables that cannot be captured without harm to the application.
func (db *database) markRefused(tables []*catalog.Table, oids []uint32) error {
	rows, err := db.main.query(refusedSQL)
	reasons := map[string]string{}
	for _, row := range rows {
		reasons[row[0]] = row[1]
	}
	for i, t := range tables {
		refuse(t, reasons[oidText(oids[i])])
	}
	return err
}

// releaseRefused gives the application back the tables that have become unwritable. It has a transaction
// of its own, since the one that finds them unfit is rolled back.
func (c *capture) releaseRefused() error {
	main := c.db.main
	rows, err := main.query(releaseSQL)
	if len(rows) == 0 {
		return err
	}
	locks := tableLocks{}
	for _, row := range rows {
		locks.raise(row[0], noReaders)
	}
	defer func() { c.db.tx.locked = nil }()
	return main.withSavepoint(func() error {
		if err := c.db.locker.lockAll(locks, false); err != nil {
			return err
		}
		return main.exec(strings.Join(mapped(rows, func(row []string) string { return row[1] }), "; "))
	})
}
