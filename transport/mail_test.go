package transport_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"mime/quotedprintable"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-imap/v2/imapserver"
	"github.com/emersion/go-imap/v2/imapserver/imapmemserver"
	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

// A relay is a mail server without TLS that hands the test each email.
type relay struct {
	refusal error
	emails  chan string
	logins  atomic.Int64
}

func (r *relay) Reset()                               {}
func (r *relay) Logout() error                        { return nil }
func (r *relay) Mail(string, *smtp.MailOptions) error { return nil }
func (r *relay) Rcpt(string, *smtp.RcptOptions) error { return r.refusal }
func (r *relay) AuthMechanisms() []string             { return []string{sasl.Plain} }

func (r *relay) Auth(string) (sasl.Server, error) {
	r.logins.Add(1)
	return sasl.NewPlainServer(func(_, _, _ string) error { return nil }), nil
}

func (r *relay) Data(body io.Reader) error {
	text, err := io.ReadAll(body)
	r.emails <- string(text)
	return err
}

func listen(t *testing.T, server interface {
	Serve(net.Listener) error
	Close() error
}) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

// plainMail starts a relay, and an IMAP server with neither TLS nor UID EXPUNGE.
func plainMail(t *testing.T, refusal error) (*relay, transport.Settings) {
	r := &relay{refusal: refusal, emails: make(chan string, 1)}
	out := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return r, nil }))
	out.AllowInsecureAuth = true
	boxes, user := imapmemserver.New(), imapmemserver.NewUser("hq", "secret")
	must(t, user.Create("INBOX", nil))
	boxes.AddUser(user)
	in := imapserver.New(&imapserver.Options{InsecureAuth: true, Caps: imap.CapSet{imap.CapIMAP4rev1: {}},
		NewSession: func(*imapserver.Conn) (imapserver.Session, *imapserver.GreetingData, error) {
			return boxes.NewSession(), nil, nil
		}})
	return r, transport.Settings{URL: "smtp://hq@" + listen(t, out), Receive: "imap://" + listen(t, in),
		From: "Head Office <hq@links.test>", Password: "secret", AllowCleartext: true}
}

func emailOf(t *testing.T, address string, data []byte) string {
	r, s := plainMail(t, nil)
	must(t, open(t, s).Put(t.Context(), address, "a.msg", data))
	return <-r.emails
}

// A person reads one mailbox with a mail program.
type person struct {
	*imapclient.Client
	box string
}

func signIn(t *testing.T, server, user, password, box string) person {
	client, err := imapclient.DialInsecure(server, nil)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	must(t, client.Login(user, password).Wait())
	return person{client, box}
}

// ownMailbox gives the shop a new mailbox in Dovecot.
func ownMailbox(t *testing.T) (place, person) {
	p := mailKind.place(t)
	owner := signIn(t, servers.URL(t, "IMAP", "shop").Host, "shop", p.shop.Password, "Büro "+unique())
	must(t, owner.Create(owner.box, nil).Wait())
	p.shop.Receive += "/" + strings.ReplaceAll(owner.box, " ", "%20")
	return p, owner
}

func (p person) file(t *testing.T, email string, flags ...imap.Flag) {
	command := p.Append(p.box, int64(len(email)), &imap.AppendOptions{Flags: flags})
	_, err := io.WriteString(command, email)
	must(t, errors.Join(err, command.Close()))
	_, err = command.Wait()
	must(t, err)
}

// flags returns those of each email, as one word.
func (p person) flags(t *testing.T) (all []string) {
	_, err := p.Select(p.box, &imap.SelectOptions{ReadOnly: true}).Wait()
	must(t, err)
	emails, err := p.Fetch(imap.SeqSet{{Start: 1}}, &imap.FetchOptions{Flags: true}).Collect()
	must(t, err)
	for _, email := range emails {
		word := ""
		for _, flag := range email.Flags {
			word += strings.TrimPrefix(string(flag), `\Recent`)
		}
		all = append(all, word)
	}
	return all
}

func without(email string, headers ...string) string {
	for _, header := range headers {
		email = regexp.MustCompile(`(?im)^`+header+`:.*\r\n([ \t].*\r\n)*`).ReplaceAllString(email, "")
	}
	return email
}

func enclosing(header, email string) string {
	return header + "Content-Type: multipart/mixed; boundary=outer\r\n\r\n--outer\r\nContent-Type: text/plain; charset=x-odd\r\n\r\nSee below.\r\n" +
		"--outer\r\nContent-Type: message/rfc822\r\n\r\n" + email + "\r\n--outer--\r\n"
}

func TestMailSurvivesRelays(t *testing.T) {
	data := append(random(40), "\r\n\n."...)
	for name, alter := range map[string]func(string) string{
		"footer after the last part": func(l string) string { return l + "\r\n-- \r\nScanned for viruses.\r\n" },
		"footer as a part around": func(l string) string {
			header, body, _ := strings.Cut(l, "\r\n\r\n")
			kind := regexp.MustCompile(`Content-Type:.*\r\n( .*\r\n)*`).FindString(header + "\r\n")
			return without(header+"\r\n", "Content-Type") + "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n" + kind + "\r\n" + body +
				"\r\n--b\r\nContent-Disposition: attachment; filename=legal.txt\r\n\r\nConfidential.\r\n--b--\r\n"
		},
		"quoted-printable": func(l string) string {
			var text bytes.Buffer
			encoder := quotedprintable.NewWriter(&text)
			encoder.Binary = true
			_, err := encoder.Write(data)
			must(t, errors.Join(err, encoder.Close()))
			return strings.NewReplacer(base64.StdEncoding.EncodeToString(data), text.String(), ": base64", ": Quoted-Printable").Replace(l)
		},
		"subject tagged, unknown headers dropped": func(l string) string {
			return without(strings.Replace(l, "Subject: ", "Subject: EXTERNAL: ", 1), "X-[a-z-]*")
		},
		"subject and Message-ID replaced": func(l string) string { return "Subject: mail\r\n" + without(l, "Subject", "Message-ID") },
		"wrapped in a new email": func(l string) string {
			return enclosing("Subject: =?utf-8?q?=5BPr=C3=BCfung=5D_dbremote_message_a.msg?=\r\n", l)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, owner := ownMailbox(t)
			email := emailOf(t, p.address, data)
			if alter(email) == email {
				t.Fatal("the relay changed nothing")
			}
			owner.file(t, alter(email))
			shop := open(t, p.shop)
			item := await(t, shop, p.address, 1)[0]
			if item.Name != "a.msg" {
				t.Errorf("listed %q", item.Name)
			}
			wantContent(t, shop, p.address, item, data)
		})
	}
}

func TestMailOfAPersonIsLeftAlone(t *testing.T) {
	p, owner := ownMailbox(t)
	ours := emailOf(t, p.address, []byte("x"))
	owner.file(t, "Subject: Re: dbremote\r\n\r\nLunch?\r\n", imap.FlagDeleted)
	theirs := []string{
		"Subject: dbremote message sizes\r\n\r\nHow large?\r\n",
		"Subject: Re: dbremote message a.msg\r\nIn-Reply-To: <a@links.test>\r\n\r\n> " + strings.ReplaceAll(ours, "\n", "\n> "),
		enclosing("Subject: WG: dbremote message a.msg\r\n", ours),
		"From: MAILER-DAEMON@links.test\r\nSubject: Undelivered\r\n\r\nSubject: Lunch\r\n",
	}
	for _, email := range append(theirs, ours, ours) {
		owner.file(t, email)
	}
	p.shop.Notify = func(notice string) { t.Errorf("told %q", notice) }
	shop := open(t, p.shop)
	items := await(t, shop, p.address, 2)
	wantContent(t, shop, p.address, items[0], []byte("x"))
	must(t, shop.SetAside(t.Context(), p.address, items[0]))
	must(t, shop.Delete(t.Context(), p.address, items[1]))
	if got, want := owner.flags(t), []string{`\Deleted`, "", "", "", "", "$DbremoteKept"}; !slices.Equal(got, want) {
		t.Errorf("flags are %q, want %q", got, want)
	}
}

func TestMailboxRenumberedSinceTheListing(t *testing.T) {
	p, owner := ownMailbox(t)
	owner.file(t, emailOf(t, p.address, nil))
	item := await(t, open(t, p.shop), p.address, 1)[0]
	must(t, errors.Join(owner.Delete(owner.box).Wait(), owner.Create(owner.box, nil).Wait()))
	owner.file(t, "Subject: Lunch\r\n\r\nToday?\r\n")
	must(t, open(t, p.shop).Delete(t.Context(), p.address, item))
	if got := owner.flags(t); !slices.Equal(got, []string{""}) {
		t.Errorf("flags are %q", got)
	}
}

func TestMailServerWithoutUIDExpunge(t *testing.T) {
	_, s := plainMail(t, nil)
	owner := signIn(t, strings.TrimPrefix(s.Receive, "imap://"), "hq", "secret", "INBOX")
	owner.file(t, "Subject: Lunch\r\n\r\nToday?\r\n", imap.FlagDeleted)
	owner.file(t, emailOf(t, "hq@links.test", nil))
	hq := open(t, s)
	must(t, hq.Delete(t.Context(), "hq@links.test", await(t, hq, "hq@links.test", 1)[0]))
	await(t, hq, "hq@links.test", 0)
	if got := owner.flags(t); len(got) != 2 {
		t.Errorf("flags are %q", got)
	}
}

func TestMailBounceIsReportedOnce(t *testing.T) {
	p, name := mailKind.place(t), unique()+".msg"
	gone := "gone@" + servers.Setting(t, "MAIL_DOMAIN")
	var notices []string
	p.hq.Notify = func(notice string) {
		if strings.Contains(notice, name) {
			notices = append(notices, notice)
		}
	}
	hq := open(t, p.hq)
	must(t, hq.Put(t.Context(), gone, name, random(100)))
	eventually(t, "a bounce", func() bool { return await(t, hq, "hq", 0) == nil && notices != nil })
	await(t, open(t, p.hq), "hq", 0)
	if len(notices) != 1 || !strings.Contains(notices[0], gone+" bounced") || !strings.Contains(notices[0], "550") {
		t.Errorf("told %q", notices)
	}
}

func TestMailOfStrangersFailsNoListing(t *testing.T) {
	p, owner := ownMailbox(t)
	for _, rest := range []string{
		strings.Repeat("Content-Type: message/rfc822\r\n\r\n", 2000),
		"Content-Type: multipart/mixed; boundary=\r\n\r\n--\xff\r\n",
		"Content-Type: message/global\r\n\r\nx",
		"Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\nx",
		"Content-Type: text/plain; a=\"\"; \"\"=b\r\nContent-Disposition: ;\r\nContent-Language: ,\r\n\r\n",
		"Content-Type: multipart/digest; boundary=b\r\n\r\n--b\r\n\r\n--b--",
		"Content-Type: text\r\n\r\n",
	} {
		owner.file(t, "Subject: dbremote message odd.msg\r\n"+rest)
	}
	owner.file(t, "From: mailer-daemon@links.test\r\n\r\nX-Dbremote-Name: forged\x1b[2J.msg\r\n")
	owner.file(t, emailOf(t, p.address, nil))
	var notices []string
	p.shop.Notify = func(notice string) { notices = append(notices, notice) }
	await(t, open(t, p.shop), p.address, 1)
	if len(notices) != 1 || strings.Contains(notices[0], "\x1b") {
		t.Errorf("told %q", notices)
	}
}

func TestMailToAWrongAddressHoldsUpNoOther(t *testing.T) {
	p := mailKind.place(t)
	hq := open(t, p.hq)
	for _, address := range []string{"shop", "a@links.test, b@links.test", "a@links.test> NOTIFY=NEVER", "nobody@" + servers.Setting(t, "MAIL_DOMAIN")} {
		wantKind(t, hq.Put(t.Context(), address, "a.msg", nil), transport.WrongAddress, "address")
	}
	must(t, hq.Put(t.Context(), p.address, "a.msg", nil))
	await(t, open(t, p.shop), p.address, 1)
}

func TestMailboxThatDoesNotExist(t *testing.T) {
	p := mailKind.place(t)
	p.shop.Receive += "/Typo"
	shop := open(t, p.shop)
	_, err := shop.List(t.Context(), p.address)
	wantKind(t, err, transport.WrongAddress, "Typo")
	must(t, shop.Put(t.Context(), p.address, "a.msg", nil))
}

func TestMailRefusals(t *testing.T) {
	for refusal, want := range map[smtp.SMTPError]transport.Kind{
		{Code: 452, EnhancedCode: smtp.EnhancedCode{4, 3, 1}, Message: "no room in the queue"}:               transport.Full,
		{Code: 552, EnhancedCode: smtp.EnhancedCode{5, 2, 2}, Message: "mailbox is full"}:                    transport.Full,
		{Code: 450, EnhancedCode: smtp.EnhancedCode{4, 7, 1}, Message: "greylisted"}:                         transport.Unreachable,
		{Code: 554, EnhancedCode: smtp.EnhancedCode{5, 7, 1}, Message: "relay denied"}:                       transport.Refused,
		{Code: 552, EnhancedCode: smtp.EnhancedCode{5, 3, 4}, Message: "too big"}:                            transport.TooLarge,
		{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 4, 5}, Message: "Daily user sending limit exceeded"}:  transport.Full,
		{Code: 554, EnhancedCode: smtp.EnhancedCode{5, 2, 0}, Message: "SubmissionQuotaExceededException"}:   transport.Full,
		{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 1, 90}, Message: "you have reached your daily limit"}: transport.Full,
		{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 7, 1}, Message: "max emails per hour exceeded"}:       transport.Full,
		{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 1, 1}, Message: "<daily@links.test> is unknown"}:      transport.WrongAddress,
	} {
		_, s := plainMail(t, &refusal)
		wantKind(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil), want, refusal.Message)
	}
}

func TestMailPasswordNeedsTLS(t *testing.T) {
	r, s := plainMail(t, nil)
	s.AllowCleartext = false
	wantStepsToFail(t, s, transport.Refused, "allow_cleartext")
	s.URL = strings.Replace(s.URL, "hq@", "", 1)
	must(t, open(t, s).Put(t.Context(), "shop@links.test", "a.msg", nil))
	if r.logins.Load() != 0 {
		t.Error("logged in without TLS")
	}
}

func TestEmailKeepsWithinTheLimit(t *testing.T) {
	r, s := plainMail(t, nil)
	long := strings.Repeat("a", 64) + "@" + strings.Repeat("links.", 30) + "test"
	s.From = "Hovedkontoret i Tromsø <" + long + ">"
	hq := open(t, s)
	for _, limit := range []int{4200, 50_000, 1 << 20} {
		size, err := hq.Fit(t.Context(), limit)
		must(t, err)
		must(t, hq.Put(t.Context(), long, strings.Repeat("ø", 127), random(size)))
		if got := len(<-r.emails); got > limit || got < limit-2000 {
			t.Errorf("an email of %d bytes for a limit of %d", got, limit)
		}
	}
}
