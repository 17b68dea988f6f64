package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
)

const (
	// maxEmail is far above any email of ours, however a relay encoded it.
	maxEmail = 96 << 20
	// fetchBatch keeps a command within what servers take on one line.
	fetchBatch = 500
	// attachmentWithin is how far into an email our attachment must start, whatever relays put before it.
	attachmentWithin = 1 << 20
)

// imapSession is the receiving half of a mail link. It may be a person's, so it
// only ever peeks, and changes nothing but our own emails and their bounces.
type imapSession struct {
	client   *imapclient.Client
	inbox    string
	selected mailbox
	special  *specialMailboxes // nil until they have been sought
	notify   func(string)
	arrivals chan struct{}
	// skipped has the steps that ended an earlier session of the link, until a listing has succeeded without them.
	skipped *sync.Map
}

// listingMailboxes names a step for [imapSession.attempt].
const listingMailboxes = "LIST"

// attempt runs a step that reads what a person has written or named. The server may refuse it or hang up, and the
// client ends the connection over an answer that it cannot parse. None of that may fail a poll.
func (m *imapSession) attempt(step string, run func() error) error {
	if _, skip := m.skipped.Load(step); skip {
		return nil
	}
	err := ignoreRefusal(run())
	if failed, ok := errors.AsType[*Error](err); err == nil || ok && failed.retryFree {
		return err
	}
	m.skipped.Store(step, true)
	failed := errLost(err)
	failed.retryFree = true
	return failed
}

// list also looks where a spam filter would have put our emails.
func (m *imapSession) list(address string) ([]Item, error) {
	items, err := m.listMailbox(m.inbox, address)
	if err == nil {
		err = m.attempt(listingMailboxes, m.findSpecialMailboxes)
	}
	if m.special == nil {
		m.special = &specialMailboxes{junk: []string{"Junk", "Spam"}}
	}
	for i := 0; err == nil && i < len(m.special.junk); i++ {
		err = m.attempt(m.special.junk[i], func() error {
			more, err := m.listMailbox(m.special.junk[i], address)
			items = append(items, more...)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	m.skipped.Clear()
	return items, nil
}

func (m *imapSession) listMailbox(name, address string) (items []Item, err error) {
	switch name {
	case m.selected.name:
		// Servers tell of new mail between commands, and search only what they have told of.
		err = m.client.Noop().Wait()
	case m.inbox:
		err = m.selectInbox()
	default:
		err = m.selectMailbox(name)
	}
	if err != nil {
		return nil, err
	}
	if err := m.attempt("bounces in "+name, m.reportBounces); err != nil {
		return nil, err
	}
	criteria := anyHeader(nameHeader, "", "Subject", strings.TrimSpace(subjectPrefix))
	criteria.NotFlag, criteria.Smaller = []imap.Flag{m.selected.handledFlag}, maxEmail
	// Where we can expunge, an email that a killed run only flagged is listed, to be deleted again.
	if !m.client.Caps().Has(imap.CapUIDPlus) {
		criteria.NotFlag = append(criteria.NotFlag, imap.FlagDeleted)
	}
	uids, err := m.search(criteria)
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(uids, fetchBatch) {
		ours, err := m.ownEmails(batch, address)
		if err != nil {
			return nil, err
		}
		items = append(items, ours...)
	}
	return items, nil
}

// anyHeader matches emails in which either header holds its text.
func anyHeader(key1, text1, key2, text2 string) *imap.SearchCriteria {
	return &imap.SearchCriteria{Or: [][2]imap.SearchCriteria{{
		{Header: []imap.SearchCriteriaHeaderField{{Key: key1, Value: text1}}},
		{Header: []imap.SearchCriteriaHeaderField{{Key: key2, Value: text2}}},
	}}}
}

func (m *imapSession) search(criteria *imap.SearchCriteria) ([]imap.UID, error) {
	found, err := m.client.UIDSearch(criteria, nil).Wait()
	if err != nil {
		return nil, err
	}
	return found.AllUIDs(), nil
}

// fetchHeaders asks for each email by itself if they cannot be had together.
func (m *imapSession) fetchHeaders(uids []imap.UID) (emails []*imapclient.FetchMessageBuffer, err error) {
	fetched := false
	err = m.attempt(fmt.Sprint("headers of ", len(uids), " from ", m.id(uids[0])), func() (err error) {
		emails, err = m.client.Fetch(imap.UIDSetNum(uids...), &imap.FetchOptions{UID: true, RFC822Size: true,
			BodySection: []*imap.FetchItemBodySection{{Specifier: imap.PartSpecifierHeader, HeaderFields: recognitionHeaders(), Peek: true}},
		}).Collect()
		fetched = err == nil
		return err
	})
	if err != nil || fetched || len(uids) == 1 {
		return emails, err
	}
	emails = nil
	for one := range slices.Chunk(uids, 1) {
		email, err := m.fetchHeaders(one)
		if err != nil {
			return nil, err
		}
		emails = append(emails, email...)
	}
	return emails, nil
}

// ownEmails picks the emails that are ours by their headers, since a search
// matches parts of words.
func (m *imapSession) ownEmails(uids []imap.UID, address string) ([]Item, error) {
	emails, err := m.fetchHeaders(uids)
	if err != nil {
		return nil, err
	}
	var items []Item
	for _, email := range emails {
		if len(email.BodySection) == 0 {
			continue // The server only reports a changed flag.
		}
		c, ours := recognizeEmail(parseHeader(email.BodySection[0].Bytes))
		// Several sites may share a mailbox, as with shop+1@ and shop+2@.
		forOtherSite := c.to != "" && strings.Contains(address, "@") && !strings.EqualFold(c.to, address)
		if !ours || forOtherSite {
			continue
		}
		if !c.certain {
			if ours, err = m.hasAttachment(email.UID); err != nil {
				return nil, err
			}
		}
		if ours {
			items = append(items, Item{ID: m.id(email.UID), Name: c.name, Size: email.RFC822Size})
		}
	}
	return items, nil
}

// hasAttachment parses the start of the email. The server's BODYSTRUCTURE of a stranger's
// email may be more than the client can read, which would end the connection.
func (m *imapSession) hasAttachment(uid imap.UID) (found bool, err error) {
	err = m.attempt(m.id(uid), func() error {
		text, err := m.fetch(uid, &imap.SectionPartial{Size: attachmentWithin})
		_, found = readAttachment(bytes.NewReader(text), maxNesting)
		return err
	})
	return found, err
}

// ignoreRefusal drops a failure that concerns one email, which anybody may have sent.
func ignoreRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return ignoreGone(err)
}

// id names an email of the selected mailbox.
func (m *imapSession) id(uid imap.UID) string {
	return fmt.Sprintf("%d %d %s", uid, m.selected.uidValidity, m.selected.name)
}

// find selects an item's mailbox. It refuses an item from before that was renumbered: its
// number may now be that of a person's email.
func (m *imapSession) find(item Item) (imap.UID, error) {
	number, rest, _ := strings.Cut(item.ID, " ")
	_, name, _ := strings.Cut(rest, " ")
	uid, err := strconv.ParseUint(number, 10, 32)
	if err != nil || uid == 0 || name == "" {
		return 0, errGone()
	}
	if err := m.selectMailbox(name); err != nil && !isPermanentRefusal(err) {
		return 0, err
	}
	if m.id(imap.UID(uid)) != item.ID {
		return 0, errGone()
	}
	return imap.UID(uid), nil
}

func (m *imapSession) fetch(uid imap.UID, part *imap.SectionPartial) ([]byte, error) {
	emails, err := m.client.Fetch(imap.UIDSetNum(uid),
		&imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{{Peek: true, Partial: part}}}).Collect()
	if err != nil {
		return nil, err
	}
	for _, email := range emails {
		if len(email.BodySection) > 0 && len(email.BodySection[0].Bytes) > 0 {
			return email.BodySection[0].Bytes, nil
		}
	}
	return nil, errGone()
}

func (m *imapSession) get(_ string, item Item) (io.ReadCloser, error) {
	uid, err := m.find(item)
	if err != nil {
		return nil, err
	}
	text, err := m.fetch(uid, nil)
	data, _ := readAttachment(bytes.NewReader(text), maxNesting)
	return io.NopCloser(bytes.NewReader(data)), err
}

func (m *imapSession) flag(uids imap.UIDSet, flag imap.Flag) error {
	add := &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{flag}}
	return m.client.Store(uids, add, nil).Close()
}

func (m *imapSession) setAside(_ string, item Item) error {
	uid, err := m.find(item)
	if err != nil {
		return err
	}
	return m.flag(imap.UIDSetNum(uid), m.selected.handledFlag)
}

func (m *imapSession) onMailboxUpdate(data *imapclient.UnilateralDataMailbox) {
	if data.NumMessages != nil {
		select {
		case m.arrivals <- struct{}{}:
		default:
		}
	}
}

// watchIMAP ends each IDLE after a while, which keeps routers from forgetting the
// connection and shows that the server is alive.
func watchIMAP(ctx context.Context, m *imapSession, mon *ioMonitor, _ string, arrived func()) error {
	caps, err := runMonitored(ctx, mon, func() (imap.CapSet, error) { return m.client.Caps(), nil })
	if err != nil {
		return err
	}
	if caps != nil && !caps.Has(imap.CapIdle) {
		return errors.ErrUnsupported
	}
	for changed := true; ; {
		if changed {
			arrived()
		}
		idle, err := runMonitored(ctx, mon, m.client.Idle)
		if err != nil {
			return err
		}
		select {
		case <-m.arrivals:
			changed = true
		case <-time.After(maxIdle):
			changed = false
		case <-m.client.Closed():
			return errLost(errors.New("the server ended the session"))
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := mon.run(ctx, idle.Close); err != nil {
			return err
		}
		if err := mon.run(ctx, idle.Wait); err != nil {
			return err
		}
	}
}
