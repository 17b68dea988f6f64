package store

import (
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// Format is the version of the control tables that this package writes. It reads those of format 1 too, until [Store.Upgrade].
const Format = 2

// Upgrade brings the control tables from format 1 to this one. It forgets the fingerprint in the same
// transaction, so the schema is described afresh, and capture renewed, even if the program is killed next.
func (s *Store) Upgrade() error {
	if err := s.createMissing(); err != nil {
		return err
	}
	if err := s.wrapStored(); err != nil {
		return err
	}
	// Format 1 leaves a block until the next confirmation, from any peer. It has no segments, which no queue names either.
	if err := s.exec("DELETE FROM sysremotelog WHERE " + notQueued("sysremotelog.id")); err != nil {
		return err
	}
	// Each peer is sent a message, which says that this site has been upgraded.
	if err := s.exec("UPDATE sysremoteuser SET owed = 1 WHERE channel = 'main'"); err != nil {
		return err
	}
	return s.exec("UPDATE sysremotesite SET format = ?, revision = revision + 1, fingerprint = ''", change.Int(Format))
}

// createMissing adds the tables that the database lacks, and the columns that SYSREMOTEUSER lacks in format 1.
func (s conn) createMissing() error {
	for _, table := range tables() {
		if err := s.db.CreateControl(table); err != nil {
			return err
		}
	}
	*s.outdated = false
	// The outer join gives a row, and so the number of columns, even if the table is empty.
	row, err := s.one("SELECT u.* FROM (SELECT 1 AS one) x LEFT JOIN sysremoteuser u ON 1 = 0")
	if err != nil || len(row) >= len(userTable.Columns) {
		return err
	}
	types := map[change.Kind]string{change.Integer: "BIGINT", change.Text: "TEXT"}
	for _, column := range userTable.Columns[len(row):] {
		if err := s.exec("ALTER TABLE sysremoteuser ADD COLUMN " + column.Name + " " + types[column.Kind]); err != nil {
			return err
		}
	}
	return nil
}

// wrapStored wraps the secrets that the first format has in clear.
func (s conn) wrapStored() error {
	if _, ok := s.db.(engine.KeyHolder); !ok {
		return nil
	}
	for _, table := range []string{keyTable.Name, invitationTable.Name} {
		secrets, err := s.secrets(table)
		if err != nil {
			return err
		}
		for peer, secret := range secrets {
			if !strings.HasPrefix(secret, wrappedMark) {
				if err := s.setSecret(table, peer, []byte(secret)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
