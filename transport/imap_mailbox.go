package transport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/emersion/go-imap/v2"
)

// handledKeyword marks our emails that were set aside, and bounces that were reported.
const handledKeyword imap.Flag = "$DbremoteKept"

// capGmail is announced by Gmail's servers.
const capGmail imap.Cap = "X-GM-EXT-1"

// A mailbox is the one that a session has selected. It is zero if there is none.
type mailbox struct {
	name        string
	uidValidity uint32
	handledFlag imap.Flag // handledKeyword, unless the server keeps no keywords
}

// specialMailboxes are those that the server puts to a use of its own.
type specialMailboxes struct {
	junk []string
	// trash is set only if an expunged email would be archived, and is deleted for good only from there.
	trash string
}

func (m *imapSession) selectMailbox(name string) error {
	if m.selected.name == name {
		return nil
	}
	m.selected = mailbox{}
	data, err := m.client.Select(name, nil).Wait()
	if err != nil {
		return err
	}
	m.selected = mailbox{name, data.UIDValidity, imap.FlagFlagged}
	if slices.Contains(data.PermanentFlags, imap.FlagWildcard) || slices.Contains(data.PermanentFlags, handledKeyword) {
		m.selected.handledFlag = handledKeyword
	}
	return nil
}

func (m *imapSession) selectInbox() error {
	err := m.selectMailbox(m.inbox)
	if isPermanentRefusal(err) {
		return newServerError(WrongAddress, fmt.Sprintf("cannot open the mailbox %q", m.inbox),
			"create it, or correct the path of the link's receive").withDetail(err)
	}
	return err
}

// findSpecialMailboxes goes by the attributes of RFC 6154, and for servers without them by the usual names.
func (m *imapSession) findSpecialMailboxes() error {
	caps, options := m.client.Caps(), new(imap.ListOptions)
	options.ReturnSpecialUse = caps.Has(imap.CapSpecialUse) && caps.Has(imap.CapListExtended)
	all, err := m.client.List("", "*", options).Collect()
	found, archives := new(specialMailboxes), caps.Has(capGmail)
	for _, box := range all {
		is := func(use imap.MailboxAttr, names ...string) bool {
			name := strings.ToLower(box.Mailbox)
			for _, parent := range []string{"inbox", "[gmail]", "[google mail]"} {
				name = strings.TrimPrefix(name, parent+string(box.Delim))
			}
			return slices.Contains(box.Attrs, use) || slices.Contains(names, name)
		}
		switch {
		case box.Mailbox == m.inbox, is(imap.MailboxAttrNoSelect), is(imap.MailboxAttrNonExistent):
		case is(imap.MailboxAttrJunk, "junk", "junk email", "junk e-mail", "junk mail", "junk-e-mail", "spam", "spamverdacht", "bulk", "bulk mail"):
			found.junk = append(found.junk, box.Mailbox)
		case is(imap.MailboxAttrTrash), found.trash == "" && is(imap.MailboxAttrTrash, "trash", "bin"):
			found.trash = box.Mailbox
		case is(imap.MailboxAttrAll):
			archives = true
		}
	}
	if m.special = found; !archives {
		found.trash = ""
	}
	return err
}
