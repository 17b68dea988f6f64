package postgres

// The event trigger keeps a table writable within the very statement that would make it refuse updates. It releases
// one that cannot be captured, and gives a new partition a replica identity. What fails there is left to the agent.

const (
	releaseTrigger = ourName + "_release"
	// releasingSetting is on in the agent's sessions and within the trigger, which is then not needed.
	releasingSetting = ourName + ".releasing"
	// bareSQL finds the partitions that are published through their table, and have neither whole old rows nor a key.
	bareSQL = `SELECT c.oid, c.relreplident FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
		JOIN pg_class root ON root.oid = prrelid AND root.relkind = 'p' CROSS JOIN pg_partition_tree(prrelid)
		JOIN pg_class c ON c.oid = relid AND c.relkind = 'r' AND c.relreplident IN ('d', 'n')
		WHERE pubname = '` + ourName + `' AND (c.relreplident = 'n'
			OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate AND indisvalid))`
	releaseTriggerSQL = `CREATE OR REPLACE FUNCTION ` + ourName + `.` + releaseTrigger + `() RETURNS event_trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE step record;
BEGIN
	IF current_setting('` + releasingSetting + `', true) = 'on' THEN RETURN; END IF;
	PERFORM set_config('` + releasingSetting + `', 'on', true);
	IF TG_TAG NOT IN ('CREATE TABLE', 'CREATE SCHEMA') THEN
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
	WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE', 'CREATE PUBLICATION', 'ALTER PUBLICATION')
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
