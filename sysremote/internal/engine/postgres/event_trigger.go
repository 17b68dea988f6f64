package postgres

// The event trigger keeps a table writable within the very statement that would make it refuse updates. It releases
// one that cannot be captured, and gives a replica identity to a new partition, or to a table that has lost its own.
// What fails there is left to the agent.

const (
	releaseTrigger = ourName + "_release"
	// releasingSetting is on in the agent's sessions and within the trigger, which is then not needed.
	releasingSetting = ourName + ".releasing"
	// bareSQL finds the published tables and their partitions that have no replica identity.
	bareSQL = `SELECT c.oid, c.relreplident FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
		CROSS JOIN LATERAL (SELECT prrelid UNION SELECT relid FROM pg_partition_tree(prrelid)) part(id)
		JOIN pg_class c ON c.oid = id AND c.relkind = 'r' AND c.relreplident <> 'f'
		WHERE pubname = '` + ourName + `' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
			AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)`
	releaseTriggerSQL = `CREATE OR REPLACE FUNCTION ` + ourName + `.` + releaseTrigger + `() RETURNS event_trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE step record;
BEGIN
	IF current_setting('` + releasingSetting + `', true) = 'on' THEN RETURN; END IF;
	PERFORM set_config('` + releasingSetting + `', 'on', true);
	IF TG_TAG NOT IN ('CREATE TABLE', 'CREATE SCHEMA', 'DROP INDEX') THEN
		FOR step IN SELECT script FROM (` + releaseSQL + `) steps(name, script) LOOP EXECUTE step.script; END LOOP;
	END IF;
	FOR step IN ` + bareSQL + ` LOOP
		INSERT INTO ` + identityTable + ` VALUES (step.oid, step.relreplident)
			ON CONFLICT (relation) DO UPDATE SET identity = excluded.identity, index_name = NULL;
		EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', step.oid::regclass);
	END LOOP;
	PERFORM set_config('` + releasingSetting + `', '', true);
EXCEPTION WHEN OTHERS THEN NULL;
END $$; REVOKE ALL ON FUNCTION ` + ourName + `.` + releaseTrigger + ` FROM PUBLIC;
CREATE EVENT TRIGGER ` + releaseTrigger + ` ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA', 'DROP INDEX', 'ALTER TABLE', 'CREATE PUBLICATION', 'ALTER PUBLICATION')
	EXECUTE FUNCTION ` + ourName + `.` + releaseTrigger + `();
ALTER EVENT TRIGGER ` + releaseTrigger + ` ENABLE ALWAYS`
	hasReleaseTriggerSQL = `EXISTS (SELECT FROM pg_event_trigger WHERE evtname = '` + releaseTrigger + `' AND evtenabled = 'A')`
)

// createReleaseTrigger does so if the user is a superuser, and nobody else could replace what the function reads.
func (in installer) createReleaseTrigger() error {
	wanted, err := in.db.main.value(`SELECT bool_and(rolsuper) AND NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = $1)
		FROM pg_roles WHERE rolname = current_user OR oid IN (SELECT nspowner FROM pg_namespace WHERE nspname = $2
			UNION SELECT relowner FROM pg_class WHERE oid = '`+identityTable+`'::regclass)`, releaseTrigger, ourName)
	if wanted != sqlTrue {
		return err
	}
	return in.db.main.exec(releaseTriggerSQL)
}
