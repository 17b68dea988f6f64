// Package store keeps a site's control tables and its log, in SQL that every
// engine runs. The caller holds the transaction.
package store

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/spelling"
)

// A Store is the control tables of one database, with a field for each group of them.
type Store struct {
	conn
	Catalogs         Catalogs
	Definitions      Definitions
	Peers            Peers
	PeerKeys         PeerKeys
	KeyExchanges     KeyExchanges
	Invitations      Invitations
	Log              Log
	Values           Values
	Inbox            Inbox
	Late             LateMessages
	Recoveries       Recoveries
	LeftRows         LeftRows
	WipedRows        WipedRows
	WrittenRows      WrittenRows
	Exceptions       Exceptions
	Reports          Reports
	Sticks           Sticks
	Notes            Notes
	Holds            Holds
	Aliases          Aliases
	RestateQueue     RestateQueue
	Followers        Followers
	Makers           Makers
	MakerNews        MakerNews
	WriteTimes       WriteTimes
	Groups           Groups
	History          History
	AppliedTags      AppliedTags
	DiscardedTags    DiscardedTags
	Salts            Salts
	Origins          Origins
	RecoveredOrigins Origins
	UnloggedRows     UnloggedRows
	CounterLeaps     CounterLeaps
	PickedIDs        PickedIDs
	TableCopies      TableCopies
	Uncopied         Uncopied
	Targets          Targets
	Verifications    Verifications
	VerifyTasks      VerifyTasks
	Briefings        Briefings
	FormerTops       FormerTops
	Claims           Claims
	Temp             Temp
}

// New returns the store in a database, which need not have one yet.
func New(db engine.Control) *Store {
	c := conn{db: db, outdated: new(bool), batch: new(Batch)}
	c.pipeline, _ = db.(engine.Pipeliner)
	return &Store{
		conn:             c,
		Catalogs:         Catalogs{c},
		Definitions:      Definitions{c},
		Peers:            Peers{c},
		PeerKeys:         PeerKeys{c},
		KeyExchanges:     KeyExchanges{c},
		Invitations:      Invitations{c},
		Log:              Log{c},
		Values:           Values{c},
		Inbox:            Inbox{c, &inboxTable},
		Late:             LateMessages{Inbox{c, &lateTable}},
		Recoveries:       Recoveries{c},
		LeftRows:         LeftRows{c},
		WipedRows:        WipedRows{c},
		WrittenRows:      WrittenRows{c},
		Exceptions:       Exceptions{c},
		Reports:          Reports{c},
		Sticks:           Sticks{c},
		Notes:            Notes{c},
		Holds:            Holds{c},
		Aliases:          Aliases{c},
		RestateQueue:     RestateQueue{c},
		Followers:        Followers{c},
		Makers:           Makers{conn: c},
		MakerNews:        MakerNews{c},
		WriteTimes:       WriteTimes{c},
		Groups:           Groups{c},
		History:          History{c},
		AppliedTags:      AppliedTags{c},
		DiscardedTags:    DiscardedTags{c},
		Salts:            Salts{AppliedTags{c}},
		Origins:          Origins{conn: c},
		RecoveredOrigins: Origins{conn: c, recovered: true},
		UnloggedRows:     UnloggedRows{c},
		CounterLeaps:     CounterLeaps{c},
		PickedIDs:        PickedIDs{c},
		TableCopies:      TableCopies{c},
		Uncopied:         Uncopied{c},
		Targets:          Targets{c},
		Verifications:    Verifications{c},
		VerifyTasks:      VerifyTasks{c},
		Briefings:        Briefings{c},
		FormerTops:       FormerTops{c},
		Claims:           Claims{c},
		Temp:             Temp{conn: c},
	}
}

func tables() []engine.ControlTable {
	return []engine.ControlTable{
		briefingTable, formerTable, claimTable,
		siteTable, counterTable, userTable, keyTable, sentDefinitionTable, logTable, segmentTable, queueTable, inboxTable,
		exceptionTable, holdTable, aliasTable, restateTable, followerTable, parentLabelTable, writtenTable, invitationTable,
		appliedTagTable, unloggedTable, groupSettingsTable, syncTable, monitorTable, leapTable, pickedTable, historyTable,
		receivedSchemaTable, copyTable, uncopiedTable, targetColumnTable, targetRowTable, verifyTable, verifyTaskTable,
		newKeyTable, makerTable, makerAliasTable, makerNewsTable, reportTable, noteTable, givenTable, spelling.KeysTable(),
		originTable, valueTable, valueUseTable, pieceTable,
		recoveryTable, leftTable, wipedTable, lateTable, discardedTagTable,
	}
}

// Create makes the control tables, and empties those that are there.
func (s *Store) Create() error {
	if err := s.createMissing(); err != nil {
		return err
	}
	for _, table := range tables() {
		if table.Name == exceptionTable.Name || table.Name == spelling.KeysTable().Name {
			continue // These are kept even when a site is extracted anew.
		}
		if err := s.exec("DELETE FROM " + table.Name); err != nil {
			return err
		}
	}
	if err := s.exec("INSERT INTO sysremotesite VALUES(1, ?, 0, '', '')", change.Int(Format)); err != nil {
		return err
	}
	return s.exec("INSERT INTO sysremotecounter SELECT 1, 0, 0, 0, coalesce(max(id), 0) FROM sysremoteexception")
}

// DropReceived removes a peer's stored messages, and the verifications that they may be part of.
func (s *Store) DropReceived(peer string) error {
	return s.forget(peer, []engine.ControlTable{verifyTable, verifyTaskTable, inboxTable})
}

// Exists reports whether the database is a site. A newer format is an error. Only its number
// is read, since all else may have changed.
func (s *Store) Exists() (bool, error) {
	if exists, err := s.db.HasControl(siteTable.Name); !exists {
		return false, err
	}
	row, err := s.one("SELECT format FROM sysremotesite")
	if row != nil && row[0].Int() > Format {
		return false, errNewer(row[0].Int())
	}
	return true, err
}

// Forget removes all that is kept for a peer, its key included.
func (s *Store) Forget(peer string) error {
	if err := s.Log.DropQueued(peer); err != nil {
		return err
	}
	if err := s.Values.Forget(peer); err != nil {
		return err
	}
	return s.forget(peer, perPeer())
}

// RenamePeer gives all that is kept for a peer another name.
func (s *Store) RenamePeer(from, to string) error {
	for _, table := range perPeer() {
		if err := s.exec("UPDATE "+table.Name+" SET user_name = ? WHERE user_name = ?", change.String(to), change.String(from)); err != nil {
			return err
		}
	}
	return nil
}

// perPeer returns the tables in which each row belongs to a peer.
func perPeer() []engine.ControlTable {
	return slices.DeleteFunc(tables(), func(t engine.ControlTable) bool { return !slices.Contains(t.Columns, text("user_name")) })
}

// forget deletes a peer's rows from some of those tables.
func (s conn) forget(peer string, in []engine.ControlTable) error {
	for _, table := range in {
		if err := s.exec("DELETE FROM "+table.Name+" WHERE user_name = ?", change.String(peer)); err != nil {
			return err
		}
	}
	return nil
}
