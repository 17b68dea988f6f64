package statement

type onTable struct {
	Table qualifiedName `parser:"'ON' @@"`
}

func setGlobalKeys(s *script, on *onTable) error {
	t, err := s.localReplicableTable(on.Table)
	if err != nil {
		return err
	}
	if !t.AutoKey {
		return failf(on.Table.name().offset, "the database picks no ids for table %s: "+
			"global keys need a key that it fills in, such as INTEGER PRIMARY KEY", show(t.Name))
	}
	t.GlobalKeys, t.KeysByStatement, t.NoGlobalKeys = true, s.catalog.GlobalKeys, false
	return nil
}

func dropGlobalKeys(s *script, on *onTable) error {
	t, err := s.localTable(on.Table)
	if err != nil {
		return err
	}
	if !t.GlobalKeys && (t.NoGlobalKeys || !s.catalog.GlobalKeys || len(t.AllCounters()) == 0) {
		return failf(on.Table.name().offset, "table %s has no global keys to drop", show(t.Name))
	}
	t.GlobalKeys, t.KeysByStatement, t.NoGlobalKeys = false, false, s.catalog.GlobalKeys
	return nil
}
