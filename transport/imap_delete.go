package transport

import (
	"github.com/emersion/go-imap/v2"
)

func (m *imapSession) remove(address string, item Item) error {
	if m.special == nil {
		if err := m.attempt(listingMailboxes, m.findSpecialMailboxes); err != nil {
			return err
		}
	}
	uid, err := m.find(item)
	if err != nil {
		return err
	}
	if m.special == nil || m.special.trash == "" {
		return m.expunge(imap.UIDSetNum(uid))
	}
	copies, err := m.moveToTrash(uid)
	if isPermanentRefusal(err) { // In the archive it is at least out of the inbox.
		return m.expunge(imap.UIDSetNum(uid))
	} else if err != nil {
		return err
	}
	return ignoreRefusal(m.expungeFromTrash(copies, address, item.Name))
}

func (m *imapSession) expunge(uids imap.UIDSet) error {
	if err := m.flag(uids, imap.FlagDeleted); err != nil {
		return err
	}
	// A plain EXPUNGE would also take what a person has marked as deleted.
	if !m.client.Caps().Has(imap.CapUIDPlus) {
		return nil
	}
	return m.client.UIDExpunge(uids).Close()
}

// moveToTrash returns the email's UID there, if the server tells it.
func (m *imapSession) moveToTrash(uid imap.UID) (imap.UIDSet, error) {
	email := imap.UIDSetNum(uid)
	// Without MOVE, the client's Move may resort to a plain EXPUNGE.
	if !m.client.Caps().Has(imap.CapMove) {
		copied, err := m.client.Copy(email, m.special.trash).Wait()
		if err != nil {
			return nil, err
		}
		return copied.DestUIDs, m.expunge(email)
	}
	moved, err := m.client.Move(email, m.special.trash).Wait()
	if err != nil {
		return nil, err
	}
	copies, _ := moved.DestUIDs.(imap.UIDSet)
	return copies, nil
}

func (m *imapSession) expungeFromTrash(copies imap.UIDSet, address, name string) error {
	if len(copies) > 0 {
		if err := m.selectMailbox(m.special.trash); err != nil {
			return err
		}
		return m.expunge(copies)
	}
	items, err := m.listMailbox(m.special.trash, address)
	for _, item := range items {
		if item.Name != name {
			continue
		}
		uid, err := m.find(item)
		if err != nil {
			return err
		}
		return m.expunge(imap.UIDSetNum(uid))
	}
	return err
}
