package transport

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
)

// Our email is recognized by a header, by its Message-ID or by its subject,
// since relays may alter any of the three, though hardly all at once.
const (
	nameHeader      = "X-Dbremote-Name"
	toHeader        = "X-Dbremote-To"
	messageIDPrefix = "dbremote."
	messageIDLength = 26
	subjectPrefix   = "dbremote message "

	// attachmentName does not end in .msg, which filters take for an Outlook file.
	attachmentName = "message.dbremote"
	emailText      = "This letter carries database changes. dbremote will collect and delete it.\r\n"

	// emailOverhead holds all but the attachment, with the longest name and addresses.
	emailOverhead = 4096
	// base64 turns 57 bytes into a line of 76 characters and its end.
	lineData, lineSize = 57, 78
	// maxNesting is how deep relays may have wrapped the attachment.
	maxNesting = 10
)

// emailCapacity is how much data an email of at most size bytes holds.
func emailCapacity(size int) int { return (size - emailOverhead) / lineSize * lineData }

func composeEmail(from *mail.Address, to, name string, data []byte) ([]byte, error) {
	var header mail.Header
	header.SetDate(time.Now())
	header.SetAddressList("From", []*mail.Address{from})
	header.SetAddressList("To", []*mail.Address{{Address: to}})
	header.SetSubject(subjectPrefix + url.PathEscape(name))
	header.SetMessageID(messageIDPrefix + rand.Text()[:messageIDLength] + from.Address[strings.LastIndex(from.Address, "@"):])
	header.Set(nameHeader, url.PathEscape(name))
	header.Set(toHeader, to)
	header.Set("Auto-Submitted", "auto-generated") // no holiday replies, please

	var note mail.InlineHeader
	note.SetContentType("text/plain", map[string]string{"charset": "us-ascii"})
	var attachment mail.AttachmentHeader
	attachment.SetContentType("application/octet-stream", map[string]string{"name": attachmentName})
	attachment.SetFilename(attachmentName)

	text := bytes.NewBuffer(make([]byte, 0, (len(data)/lineData+1)*lineSize+emailOverhead))
	email, err := mail.CreateWriter(text, header)
	if err != nil {
		return nil, err
	}
	part, err := email.CreateSingleInline(note)
	if err != nil {
		return nil, err
	}
	if err := writePart(part, []byte(emailText)); err != nil {
		return nil, err
	}
	if part, err = email.CreateAttachment(attachment); err != nil {
		return nil, err
	}
	if err := writePart(part, data); err != nil {
		return nil, err
	}
	err = email.Close()
	return text.Bytes(), err
}

func writePart(part io.WriteCloser, content []byte) error {
	_, err := part.Write(content)
	return errors.Join(err, part.Close())
}

// An emailInfo is what the header of an email says about it.
type emailInfo struct {
	name string
	to   string // empty if unknown
	// certain is false if only the subject suggests that the email is ours.
	certain bool
}

// recognitionHeaders are all that recognizeEmail and isBounce look at.
func recognitionHeaders() []string {
	return []string{nameHeader, toHeader, "Subject", "Message-Id", "In-Reply-To", "References", "Content-Type", "From"}
}

// recognizeEmail reports whether an email may be ours. A reply to one, or a forward of it, is not.
func recognizeEmail(header mail.Header) (emailInfo, bool) {
	if isBounce(header) || header.Has("In-Reply-To") {
		return emailInfo{}, false
	}
	subject, _ := header.Subject() // undecoded if its character set is unknown
	before, after, inSubject := strings.Cut(strings.Join(strings.Fields(subject), " "), subjectPrefix)
	name, _, _ := strings.Cut(after, " ")
	if header.Has(nameHeader) {
		name = strings.Join(strings.Fields(header.Get(nameHeader)), "")
	}
	id, _ := header.MessageID()
	local, _, _ := strings.Cut(id, "@")
	random, prefixed := strings.CutPrefix(local, messageIDPrefix)
	ownMessageID := prefixed && isRandomText(random, messageIDLength)
	info := emailInfo{name: unescape(name), to: header.Get(toHeader), certain: header.Has(nameHeader) || inSubject && ownMessageID}
	// "Fwd:" has many translations, and each has its colon.
	forwarded := strings.Contains(before, ":") || header.Has("References")
	return info, info.certain || inSubject && !forwarded
}

// readAttachment finds nothing if a filter has removed the attachment.
// Damage is not judged here, since every message is authenticated.
func readAttachment(email io.Reader, depth int) (data []byte, found bool) {
	entity, _ := message.Read(email)
	return findAttachment(entity, depth)
}

func findAttachment(entity *message.Entity, depth int) (data []byte, found bool) {
	if entity == nil || depth == 0 {
		return nil, false
	}
	if parts := entity.MultipartReader(); parts != nil {
		for !found {
			// A part in an unknown character set comes with an error, and is still a part.
			part, _ := parts.NextPart()
			if part == nil {
				break
			}
			data, found = findAttachment(part, depth-1)
		}
		return data, found
	}
	if kind, _, _ := entity.Header.ContentType(); kind == "message/rfc822" || kind == "message/global" {
		return readAttachment(entity.Body, depth-1)
	}
	// Filters may add to a file's name.
	if name, _ := (&mail.AttachmentHeader{Header: entity.Header}).Filename(); !strings.Contains(strings.ToLower(name), attachmentName) {
		return nil, false
	}
	data, _ = io.ReadAll(entity.Body)
	return data, true
}
