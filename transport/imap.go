package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-message"
)

const (
	// maxLetter is far above any letter of ours, however a relay encoded it.
	maxLetter = 96 << 20
	// fetchBatch keeps a command within what servers take on one line.
	fetchBatch = 500
	// attachmentWithin is how far into a letter our attachment must start, whatever relays put before it.
	attachmentWithin = 1 << 20
)

// mailbox is the receiving half of a mail link. It may be a person's, so it
// only ever peeks, and changes nothing but our own letters and their bounces.
type mailbox struct {
	client   *imapclient.Client
	validity uint32
	keptFlag imap.Flag // keptKeyword, unless the server keeps no keywords
	notify   func(string)
	news     chan struct{}
}

func (m *mailbox) list(address string) ([]Item, error) {
	// Servers tell of new mail between commands, and search only what they have told of.
	if err := m.client.Noop().Wait(); err != nil {
		return nil, err
	}
	if err := m.reportBounces(); err != nil {
		return nil, err
	}
	criteria := anyHeader(nameHeader, "", "Subject", strings.TrimSpace(subjectMark))
	criteria.NotFlag, criteria.Smaller = []imap.Flag{m.keptFlag}, maxLetter
	// Where we can expunge, a letter that a killed run only flagged is listed, to be deleted again.
	if !m.client.Caps().Has(imap.CapUIDPlus) {
		criteria.NotFlag = append(criteria.NotFlag, imap.FlagDeleted)
	}
	uids, err := m.search(criteria)
	if err != nil {
		return nil, err
	}
	var items []Item
	for batch := range slices.Chunk(uids, fetchBatch) {
		ours, err := m.identify(batch, address)
		if err != nil {
			return nil, err
		}
		items = append(items, ours...)
	}
	return items, nil
}

// anyHeader matches letters in which either header holds its text.
func anyHeader(key1, text1, key2, text2 string) *imap.SearchCriteria {
	return &imap.SearchCriteria{Or: [][2]imap.SearchCriteria{{
		{Header: []imap.SearchCriteriaHeaderField{{Key: key1, Value: text1}}},
		{Header: []imap.SearchCriteriaHeaderField{{Key: key2, Value: text2}}},
	}}}
}

func (m *mailbox) search(criteria *imap.SearchCriteria) ([]imap.UID, error) {
	found, err := m.client.UIDSearch(criteria, nil).Wait()
	if err != nil {
		return nil, err
	}
	return found.AllUIDs(), nil
}

// identify picks the letters that are ours by their headers, since a search
// matches parts of words.
func (m *mailbox) identify(uids []imap.UID, address string) ([]Item, error) {
	letters, err := m.client.Fetch(imap.UIDSetNum(uids...), &imap.FetchOptions{UID: true, RFC822Size: true,
		BodySection: []*imap.FetchItemBodySection{{Specifier: imap.PartSpecifierHeader, HeaderFields: coverFields(), Peek: true}},
	}).Collect()
	if err != nil {
		return nil, err
	}
	var items []Item
	for _, letter := range letters {
		if len(letter.BodySection) == 0 {
			continue // news of a changed flag
		}
		c, ours := readCover(parseHeader(letter.BodySection[0].Bytes))
		// Several sites may share a mailbox, as with shop+1@ and shop+2@.
		if !ours || c.to != "" && strings.Contains(address, "@") && !strings.EqualFold(c.to, address) {
			continue
		}
		if !c.marked {
			if ours, err = m.hasAttachment(letter.UID); err != nil {
				return nil, err
			}
		}
		if ours {
			items = append(items, Item{ID: fmt.Sprint(m.validity, " ", letter.UID), Name: c.name, Size: letter.RFC822Size})
		}
	}
	return items, nil
}

// hasAttachment parses the start of the letter. The server's own outline of a stranger's
// letter may be more than the client can read, which would end the connection.
func (m *mailbox) hasAttachment(uid imap.UID) (bool, error) {
	text, err := m.fetch(uid, &imap.SectionPartial{Size: attachmentWithin})
	entity, _ := message.Read(bytes.NewReader(text))
	_, found := findAttachment(entity, maxNesting)
	return found, unlessRefused(err)
}

// unlessRefused drops a failure that concerns one letter, which anybody may have sent.
func unlessRefused(err error) error {
	if refusal, ok := errors.AsType[*imap.Error](err); ok && refusal.Type != imap.StatusResponseTypeBye {
		return nil
	}
	return unlessGone(err)
}

// uid refuses an item from before the mailbox was renumbered: its number may
// now be that of a person's letter.
func (m *mailbox) uid(item Item) (imap.UID, error) {
	number, current := strings.CutPrefix(item.ID, fmt.Sprint(m.validity, " "))
	uid, err := strconv.ParseUint(number, 10, 32)
	if !current || err != nil || uid == 0 {
		return 0, errGone()
	}
	return imap.UID(uid), nil
}

func (m *mailbox) fetch(uid imap.UID, part *imap.SectionPartial) ([]byte, error) {
	letters, err := m.client.Fetch(imap.UIDSetNum(uid),
		&imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{{Peek: true, Partial: part}}}).Collect()
	if err != nil {
		return nil, err
	}
	for _, letter := range letters {
		if len(letter.BodySection) > 0 && len(letter.BodySection[0].Bytes) > 0 {
			return letter.BodySection[0].Bytes, nil
		}
	}
	return nil, errGone()
}

func (m *mailbox) get(_ string, item Item) (io.ReadCloser, error) {
	uid, err := m.uid(item)
	if err != nil {
		return nil, err
	}
	text, err := m.fetch(uid, nil)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(readAttachment(bytes.NewReader(text)))), nil
}

func (m *mailbox) flag(uid imap.UID, flag imap.Flag) error {
	return m.client.Store(imap.UIDSetNum(uid), &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{flag}}, nil).Close()
}

func (m *mailbox) setAside(_ string, item Item) error {
	uid, err := m.uid(item)
	if err != nil {
		return err
	}
	return m.flag(uid, m.keptFlag)
}

func (m *mailbox) remove(_ string, item Item) error {
	uid, err := m.uid(item)
	if err != nil {
		return err
	}
	if err := m.flag(uid, imap.FlagDeleted); err != nil {
		return err
	}
	// A plain EXPUNGE would also take what a person has marked as deleted.
	if !m.client.Caps().Has(imap.CapUIDPlus) {
		return nil
	}
	return m.client.UIDExpunge(imap.UIDSetNum(uid)).Close()
}
