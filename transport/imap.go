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
	client      *imapclient.Client
	uidValidity uint32
	handledFlag imap.Flag // handledKeyword, unless the server keeps no keywords
	notify      func(string)
	arrivals    chan struct{}
}

func (m *imapSession) list(address string) ([]Item, error) {
	// Servers tell of new mail between commands, and search only what they have told of.
	if err := m.client.Noop().Wait(); err != nil {
		return nil, err
	}
	if err := m.reportBounces(); err != nil {
		return nil, err
	}
	criteria := anyHeader(nameHeader, "", "Subject", strings.TrimSpace(subjectPrefix))
	criteria.NotFlag, criteria.Smaller = []imap.Flag{m.handledFlag}, maxEmail
	// Where we can expunge, an email that a killed run only flagged is listed, to be deleted again.
	if !m.client.Caps().Has(imap.CapUIDPlus) {
		criteria.NotFlag = append(criteria.NotFlag, imap.FlagDeleted)
	}
	uids, err := m.search(criteria)
	if err != nil {
		return nil, err
	}
	var items []Item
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

// ownEmails picks the emails that are ours by their headers, since a search
// matches parts of words.
func (m *imapSession) ownEmails(uids []imap.UID, address string) ([]Item, error) {
	emails, err := m.client.Fetch(imap.UIDSetNum(uids...), &imap.FetchOptions{UID: true, RFC822Size: true,
		BodySection: []*imap.FetchItemBodySection{{Specifier: imap.PartSpecifierHeader, HeaderFields: recognitionHeaders(), Peek: true}},
	}).Collect()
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
			items = append(items, Item{ID: fmt.Sprint(m.uidValidity, " ", email.UID), Name: c.name, Size: email.RFC822Size})
		}
	}
	return items, nil
}

// hasAttachment parses the start of the email. The server's BODYSTRUCTURE of a stranger's
// email may be more than the client can read, which would end the connection.
func (m *imapSession) hasAttachment(uid imap.UID) (bool, error) {
	text, err := m.fetch(uid, &imap.SectionPartial{Size: attachmentWithin})
	_, found := readAttachment(bytes.NewReader(text), maxNesting)
	return found, ignoreRefusal(err)
}

// ignoreRefusal drops a failure that concerns one email, which anybody may have sent.
func ignoreRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return ignoreGone(err)
}

// uid refuses an item from before the mailbox was renumbered: its number may
// now be that of a person's email.
func (m *imapSession) uid(item Item) (imap.UID, error) {
	number, current := strings.CutPrefix(item.ID, fmt.Sprint(m.uidValidity, " "))
	uid, err := strconv.ParseUint(number, 10, 32)
	if !current || err != nil || uid == 0 {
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
	uid, err := m.uid(item)
	if err != nil {
		return nil, err
	}
	text, err := m.fetch(uid, nil)
	data, _ := readAttachment(bytes.NewReader(text), maxNesting)
	return io.NopCloser(bytes.NewReader(data)), err
}

func (m *imapSession) flag(uid imap.UID, flag imap.Flag) error {
	add := &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{flag}}
	return m.client.Store(imap.UIDSetNum(uid), add, nil).Close()
}

func (m *imapSession) setAside(_ string, item Item) error {
	uid, err := m.uid(item)
	if err != nil {
		return err
	}
	return m.flag(uid, m.handledFlag)
}

func (m *imapSession) remove(_ string, item Item) error {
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
