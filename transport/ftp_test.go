package transport_test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/transport"
)

// An ftpServer serves a folder in one of the ways that servers have.
type ftpServer struct {
	// lines has the form of each listing command's lines, with a name, a size and a date for NAME, SIZE and DATE.
	lines map[string]string
	// replies take the place of commands, and done of the replies to commands that were carried out.
	replies, done map[string]string
	empty         string // the refusal to list an empty folder
	tls           *tls.Config
	demandsReuse  bool
	// pasv is the form of the reply to PASV, if the server has that.
	pasv string
	// closedPorts has the commands whose ports a firewall keeps closed.
	closedPorts string
	root        string
}

const lsLine = "-rw-r--r-- 1 ftp ftp SIZE DATE NAME"

func (f ftpServer) place(t *testing.T) place {
	if f.root = t.TempDir(); f.lines == nil {
		f.lines = map[string]string{"LIST": lsLine, "NLST": "NAME"}
	}
	s := transport.Settings{URL: "ftp://" + serve(t, f.session) + "/", Timeout: 20 * time.Second}
	return place{s, s, "shop", "depot", f.root}
}

func (f ftpServer) session(conn net.Conn) {
	defer conn.Close()
	s := &ftpMockSession{ftpServer: f, dialogue: newDialogue(conn)}
	for request := s.ask("220 Ready"); request != ""; {
		verb, name, _ := strings.Cut(request, " ")
		if verb == "AUTH" && f.tls != nil {
			s.say("234 Go")
			s.secure(f.tls)
			request, _ = s.ReadLine()
			continue
		}
		reply := f.replies[verb]
		if reply == "" {
			if reply = s.do(verb, filepath.Join(f.root, name)); reply[0] == '2' {
				reply = cmp.Or(f.done[verb], reply)
			}
		}
		request = s.ask(reply)
	}
}

type ftpMockSession struct {
	ftpServer
	*dialogue
	passive    net.Listener
	here, from string
}

func (s *ftpMockSession) do(verb, file string) string {
	info, err := os.Stat(file)
	switch verb {
	case "USER":
		return "230 In"
	case "TYPE", "PBSZ", "PROT":
		return "200 Ok"
	case "EPSV", "PASV":
		return s.openPort(verb)
	case "LIST", "NLST", "MLSD":
		return s.list(s.lines[verb])
	case "STOR":
		return s.transfer(func(data net.Conn) {
			content, _ := io.ReadAll(data)
			_ = os.WriteFile(file, content, 0o600)
		})
	case "RETR":
		content, _ := os.ReadFile(file)
		return s.transfer(func(data net.Conn) { _, _ = data.Write(content) })
	case "SIZE":
		if err == nil && !info.IsDir() {
			return fmt.Sprint("213 ", info.Size())
		}
		return "550 No file"
	case "CWD":
		if err != nil || !info.IsDir() {
			return "550 No folder"
		}
		s.here = file
	case "RNFR":
		s.from = file
		return "350 Go"
	case "RNTO":
		err = os.Rename(s.from, file)
	case "DELE":
		err = os.Remove(file)
	case "MKD":
		err = os.Mkdir(file, 0o700)
	default:
		return "502 No"
	}
	if err != nil {
		return "550 Failed"
	}
	return "250 Ok"
}

func (s *ftpMockSession) openPort(verb string) string {
	if verb == "PASV" && s.pasv == "" {
		return "502 No"
	}
	s.passive, _ = net.Listen("tcp", "127.0.0.1:0")
	if strings.Contains(s.closedPorts, verb) {
		s.passive.Close()
	}
	port := s.passive.Addr().(*net.TCPAddr).Port
	if verb == "PASV" {
		return fmt.Sprintf(s.pasv, port>>8, port&0xff)
	}
	return fmt.Sprintf("229 (|||%d|)", port)
}

func (s *ftpMockSession) list(form string) string {
	entries, _ := os.ReadDir(s.here)
	if form == "" || len(entries) == 0 && s.empty != "" {
		s.passive.Close()
		return cmp.Or(s.empty, "502 No")
	}
	return s.transfer(func(data net.Conn) {
		for _, e := range entries {
			info, _ := e.Info()
			line := strings.NewReplacer("NAME", e.Name(), "SIZE", fmt.Sprint(info.Size()), "DATE", info.ModTime().UTC().Format("Jan 02 15:04")).Replace(form)
			if e.IsDir() {
				line = strings.NewReplacer("-rw", "drw", "=file", "=dir").Replace(line)
			}
			fmt.Fprint(data, line, "\r\n")
		}
	})
}

func (s *ftpMockSession) transfer(move func(net.Conn)) string {
	defer s.passive.Close()
	s.say("150 Go")
	data, err := s.passive.Accept()
	if err != nil {
		return "425 No connection"
	}
	if s.tls != nil {
		secure := tls.Server(data, s.tls)
		if data = secure; secure.Handshake() != nil || s.demandsReuse && !secure.ConnectionState().DidResume {
			data.Close()
			return "425 Unable to build data connection: Operation not permitted"
		}
	}
	move(data)
	data.Close()
	return "226 Done"
}

func TestFTPServersThatDiffer(t *testing.T) {
	type words = map[string]string
	mlsd := words{"FEAT": "211-Features\r\n MLST size*;\r\n211 End"}
	for name, server := range map[string]ftpServer{
		"other positive replies":  {done: words{"STOR": "250 Ok", "RETR": "250 Ok", "NLST": "250 Ok", "LIST": "250 Ok", "CWD": "200 Ok", "DELE": "200 Ok"}},
		"550 when empty":          {empty: "550 No files found."},
		"450 when empty":          {empty: "450 No files found"},
		"550 in another language": {empty: "550 Keine Dateien gefunden"},
		"ISO dates":               {lines: words{"LIST": "-rw-r--r-- 1 ftp ftp SIZE 2026-01-02 03:04 NAME", "NLST": "NAME"}},
		"no LIST, paths in NLST":  {lines: words{"NLST": "./NAME"}},
		"no NLST":                 {lines: words{"LIST": lsLine}},
		"NLST forbidden":          {replies: words{"NLST": "550 Permission denied."}},
		"PASV without brackets":   {replies: words{"EPSV": "500 No"}, pasv: "227 =127,0,0,1,%d,%d"},
		"only PASV's port open":   {closedPorts: "EPSV", pasv: "227 Passive (127,0,0,1,%d,%d)."},
		"NLST like LIST":          {lines: words{"LIST": lsLine, "NLST": lsLine}},
		"UTF8 refused":            {replies: words{"FEAT": "211-Features\r\n UTF8\r\n211 End", "OPTS": "500 No"}},
		"no SIZE":                 {replies: words{"SIZE": "502 No"}},
		"neither SIZE nor LIST":   {replies: words{"SIZE": "502 No"}, lines: words{"NLST": "NAME"}},
		"MLSD":                    {replies: mlsd, lines: words{"MLSD": "type=file;size=SIZE; NAME"}},
		"MLSD without facts":      {replies: mlsd, lines: words{"MLSD": " NAME", "NLST": "NAME"}},
	} {
		t.Run(name, func(t *testing.T) {
			p, data := server.place(t), random(10_000)
			await(t, open(t, p.shop), p.address, 0)
			shop, _ := deliver(t, p, data)
			must(t, os.Rename(filepath.Join(p.root, "shop"), filepath.Join(p.root, "Shop")))
			item := await(t, shop, p.address, 1)[0]
			wantContent(t, shop, p.address, item, data)
			must(t, shop.Delete(t.Context(), p.address, item))
			await(t, shop, p.address, 0)
			wantNames(t, filepath.Join(p.root, "Shop"))
		})
	}
}

func TestFTPListingThatCannotBeReadIsNoEmptyInbox(t *testing.T) {
	type words = map[string]string
	for mention, server := range map[string]ftpServer{
		"unknown form":      {lines: words{"LIST": "NAME;1 SIZE 2-JAN-2026"}},
		"Not for you":       {replies: words{"NLST": "550 Not for you"}, lines: words{"LIST": "total 0"}},
		"failed to open di": {done: words{"NLST": "226 Transfer done (but failed to open directory)."}},
	} {
		p := server.place(t)
		must(t, os.Mkdir(filepath.Join(p.root, "shop"), 0o700))
		write(t, filepath.Join(p.root, "shop", "a.msg"), "x")
		_, err := open(t, p.shop).List(t.Context(), p.address)
		wantKind(t, err, transport.Refused, mention)
		wantNames(t, filepath.Join(p.root, "shop"), "a.msg")
	}
}

func TestFTPWithoutADataConnection(t *testing.T) {
	type words = map[string]string
	for mention, server := range map[string]ftpServer{
		"through the firewall": {closedPorts: "EPSV PASV", pasv: "227 (127,0,0,1,%d,%d)"},
		"passive transfers":    {replies: words{"EPSV": "550 Permission denied."}},
	} {
		wantStepsToFail(t, server.place(t).hq, transport.Refused, mention)
	}
	for _, server := range []ftpServer{
		{replies: words{"EPSV": "425 No free port", "PASV": "425 No free port"}},
		{closedPorts: "EPSV", replies: words{"NOOP": "421 Going down"}},
	} {
		wantStepsToFail(t, server.place(t).hq, transport.Unreachable, "try again later")
	}
}

func TestFTPServerWithTooManyClients(t *testing.T) {
	for _, replies := range []map[string]string{
		{"USER": "331 Go", "PASS": "530 Sorry, the maximum number of clients are connected"},
		{"USER": "421 Come back later"},
	} {
		wantStepsToFail(t, ftpServer{replies: replies}.place(t).hq, transport.Unreachable, "try again later")
	}
}

func TestSelfMadeCertificates(t *testing.T) {
	own, ownFile := certify(t, "nas", nil)
	impostor, _ := certify(t, "nas", nil)
	issued, issuedFile := certify(t, "127.0.0.1", own)
	misnamed, _ := certify(t, "another", own)
	for _, c := range []struct {
		shown   *tls.Config
		caFile  string
		trusted bool
	}{{own, ownFile, true}, {issued, ownFile, true}, {issued, issuedFile, true}, {impostor, ownFile, false}, {misnamed, ownFile, false}, {own, "", false}} {
		p := ftpServer{tls: c.shown, demandsReuse: true}.place(t).with(func(s *transport.Settings) { s.CAFile = c.caFile })
		if c.trusted {
			deliver(t, p, []byte("x"))
		} else {
			wantStepsToFail(t, p.hq, transport.Refused, "not trusted")
		}
	}
}

func TestOddCertificateInCAFile(t *testing.T) {
	config, _ := certify(t, "nas", nil, func(c *x509.Certificate) {
		c.ExtKeyUsage, c.SerialNumber = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, big.NewInt(0x7abcdef0)
	})
	// Go makes no certificate with a negative serial number.
	der := config.Certificates[0].Certificate[0]
	der[bytes.Index(der, []byte{0x7a, 0xbc, 0xde, 0xf0})] |= 0x80
	file := write(t, filepath.Join(t.TempDir(), "nas.cer"), string(der))
	deliver(t, ftpServer{tls: config}.place(t).with(func(s *transport.Settings) { s.CAFile = file }), []byte("x"))

	config, file = certify(t, "nas", nil, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) })
	p := ftpServer{tls: config}.place(t)
	p.hq.CAFile = file
	wantStepsToFail(t, p.hq, transport.Refused, "clock", "renew")
}

func TestTLSThatCannotWorkIsNotTemporary(t *testing.T) {
	for mention, spoil := range map[string]func(*tls.Config){
		"gives no ticket":      func(c *tls.Config) { c.MaxVersion, c.SessionTicketsDisabled = tls.VersionTLS12, true },
		"protocol version":     func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS10, tls.VersionTLS11 },
		"certificate required": func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert },
	} {
		config, file := certify(t, "nas", nil)
		spoil(config)
		p := ftpServer{tls: config, demandsReuse: true}.place(t)
		p.hq.CAFile = file
		wantStepsToFail(t, p.hq, transport.Refused, mention)
	}
}
