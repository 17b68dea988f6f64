package transport_test

import (
	"bufio"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-imap/v2"

	"example.org/dbremote/transport"
)

// alteredIMAP gives hq an IMAP server whose capabilities are those of the list, and its owner. A
// command for which intercept returns a reply gets that. If the reply is "close", the connection ends.
func alteredIMAP(t *testing.T, capabilities string, intercept func(command string) string) (transport.Settings, person) {
	_, s := plainMail(t, nil)
	server := strings.TrimPrefix(s.Receive, "imap://")
	announcement := regexp.MustCompile(`CAPABILITY IMAP4rev1[^]\r]*`)
	s.Receive = "imap://" + serve(t, func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer far.Close()
		go eachLine(far, func(line string) {
			_, _ = io.WriteString(near, announcement.ReplaceAllString(line, "CAPABILITY IMAP4rev1 "+capabilities))
		})
		eachLine(near, func(line string) {
			tag, command, _ := strings.Cut(line, " ")
			switch reply := intercept(command); reply {
			case "":
				_, _ = io.WriteString(far, line)
			case "close":
				near.Close()
			default:
				_, _ = io.WriteString(near, strings.ReplaceAll(reply, "TAG", tag)+"\r\n")
			}
		})
	})
	return s, signIn(t, server, "hq", "secret", "INBOX")
}

func eachLine(from io.Reader, handle func(string)) {
	lines := bufio.NewReader(from)
	for line, err := lines.ReadString('\n'); err == nil; line, err = lines.ReadString('\n') {
		handle(line)
	}
}

func (p person) in(t *testing.T, box string) person {
	must(t, p.Create(box, nil).Wait())
	return person{p.Client, box}
}

func (p person) count(t *testing.T) uint32 {
	data, err := p.Select(p.box, &imap.SelectOptions{ReadOnly: true}).Wait()
	must(t, err)
	return data.NumMessages
}

func TestEmailThatTheServerCannotGiveFailsNoListing(t *testing.T) {
	for _, failing := range []string{`^UID FETCH 1[ :,]`, `^UID FETCH 1 .*\[\]`, `^LIST`, `SEARCH.*TEXT`} {
		for _, reply := range []string{"TAG NO [SERVERBUG] It cannot be converted", "* 1 FETCH (X-ODD 1)", "close"} {
			s, owner := alteredIMAP(t, "UIDPLUS", func(command string) string {
				if regexp.MustCompile(failing).MatchString(command) {
					return reply
				}
				return ""
			})
			owner.file(t, "Subject: Is this dbremote message yours?\r\n\r\nIt is odd.\r\n")
			owner.file(t, emailOf(t, "hq@links.test", []byte("x")))
			hq := open(t, s)
			item := await(t, hq, "hq@links.test", 1)[0]
			wantContent(t, hq, "hq@links.test", item, []byte("x"))
			must(t, hq.Delete(t.Context(), "hq@links.test", item))
			await(t, hq, "hq@links.test", 0)
		}
	}
}

func TestEmailInTheJunkFolderArrives(t *testing.T) {
	p, owner := ownMailbox(t)
	junk := person{owner.Client, "Unerwünscht"} // Only its attribute tells what it is for.
	shop := open(t, p.shop)
	owner.file(t, emailOf(t, p.address, []byte("in the inbox")))
	junk.file(t, "Subject: You have won\r\n\r\nReally.\r\n", imap.FlagDeleted)
	junk.file(t, emailOf(t, p.address, []byte("in junk")))
	before := junk.count(t)
	for i, item := range await(t, shop, p.address, 2) {
		wantContent(t, shop, p.address, item, []byte([]string{"in the inbox", "in junk"}[i]))
		must(t, shop.Delete(t.Context(), p.address, item))
	}
	if await(t, shop, p.address, 0); junk.count(t) != before-1 || owner.count(t) != 0 {
		t.Errorf("%d of %d emails are left in junk, and %d in the inbox", junk.count(t), before, owner.count(t))
	}
}

func TestServerThatArchivesDeletesFromItsTrash(t *testing.T) {
	for _, capabilities := range []string{"X-GM-EXT-1 UIDPLUS MOVE", "X-GM-EXT-1 UIDPLUS", "UIDPLUS MOVE"} {
		s, owner := alteredIMAP(t, capabilities, func(string) string { return "" })
		trash, spam := owner.in(t, "[Gmail]/Trash"), owner.in(t, "[Gmail]/Spam")
		owner.file(t, "Subject: Lunch\r\n\r\nToday?\r\n", imap.FlagDeleted)
		trash.file(t, "Subject: Lunch\r\n\r\nYesterday?\r\n", imap.FlagDeleted)
		owner.file(t, emailOf(t, "hq@links.test", nil))
		spam.file(t, emailOf(t, "hq@links.test", nil))
		hq := open(t, s)
		for _, item := range await(t, hq, "hq@links.test", 2) {
			must(t, hq.Delete(t.Context(), "hq@links.test", item))
		}
		status, err := owner.Status(trash.box, &imap.StatusOptions{UIDNext: true}).Wait()
		must(t, err)
		got, want := []uint32{owner.count(t), spam.count(t), trash.count(t), uint32(status.UIDNext)}, []uint32{1, 0, 1, 4}
		if !strings.Contains(capabilities, "X-GM") {
			want[3] = 2 // Nothing has passed through the trash.
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", capabilities, got, want)
		}
	}
}
