package transport

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"

	"github.com/jlaffaye/ftp"
)

// An ftpDialer hands the client the control connection, and then makes its data connections.
type ftpDialer struct {
	monitor    *ioMonitor
	control    *ftpControl
	handedOver bool        // the client has the control connection
	tls        *tls.Config // nil for plain FTP
	// passiveCommands are those that are still worth trying, to ask for a data port.
	passiveCommands []string

	// secureData is the last data connection, if that had TLS.
	secureData *tls.Conn
	// lastReply and listing are what the client has read, and does not pass on. The latter is nil during other transfers.
	lastReply ftpReply
	listing   *strings.Builder
}

func newFTPDialer(mon *ioMonitor, control net.Conn, config *tls.Config) *ftpDialer {
	d := &ftpDialer{monitor: mon, tls: config, passiveCommands: []string{"EPSV", "PASV"}}
	d.control = &ftpControl{Conn: tee(control, &d.lastReply), ownReplies: bytes.NewBufferString("220 ready\r\n")}
	return d
}

// An ftpControl is the control connection as the client sees it. The client's request for a
// data port is answered here with any number, since the dialer asks the server itself.
type ftpControl struct {
	net.Conn
	ownReplies *bytes.Buffer
}

func (c *ftpControl) Write(command []byte) (int, error) {
	if string(command) != "EPSV\r\n" {
		return c.Conn.Write(command)
	}
	c.ownReplies.WriteString("229 (|||1|)\r\n")
	return len(command), nil
}

func (c *ftpControl) Read(p []byte) (int, error) {
	if c.ownReplies.Len() > 0 {
		return c.ownReplies.Read(p)
	}
	return c.Conn.Read(p)
}

// ask sends a command between two of the client's, and returns the text of a positive reply.
func (c *ftpControl) ask(command string) (string, error) {
	text := textproto.NewConn(c.Conn)
	if err := text.PrintfLine("%s", command); err != nil {
		return "", err
	}
	const positive = 2
	_, reply, err := text.ReadResponse(positive)
	return reply, err
}

// An ftpReply follows what the client reads from the control connection.
type ftpReply struct {
	text     string
	loggedIn bool // an earlier one said so
}

func (r *ftpReply) Write(p []byte) (int, error) {
	if len(p) > 0 {
		r.text, r.loggedIn = string(p), r.loggedIn || strings.HasPrefix(r.text, "230")
	}
	return len(p), nil
}

func (d *ftpDialer) dial(_, address string) (net.Conn, error) {
	if !d.handedOver {
		d.handedOver = true
		return d.control, nil
	}
	d.secureData = nil
	host, _, _ := net.SplitHostPort(address)
	conn, err := d.connectData(host)
	if err != nil {
		return nil, err
	}
	conn.auxiliary = true
	var data net.Conn = conn
	if d.tls != nil {
		d.secureData = tls.Client(conn, d.tls)
		data = &ftpsDataConn{Conn: d.secureData}
	}
	if d.listing != nil {
		data = tee(data, d.listing)
	}
	return data, nil
}

// connectData tries PASV also if the port of EPSV is closed, since some routers open only the ports that PASV names.
func (d *ftpDialer) connectData(host string) (*monitoredConn, error) {
	var closed, refused error
	for i, command := range d.passiveCommands {
		reply, err := d.control.ask(command)
		if err != nil && (ftpStatus(err) == 0 || ftpStatus(err) == ftp.StatusNotAvailable) {
			return nil, err
		}
		port, found := passivePort(reply)
		if err != nil || !found {
			refused = cmp.Or(err, errors.New(reply))
			continue
		}
		conn, err := d.monitor.dialWithin(d.monitor.timeout*3/4, "tcp", net.JoinHostPort(host, port))
		if err == nil {
			d.passiveCommands = d.passiveCommands[i:]
			return conn, nil
		}
		closed = errors.New(classify(err).detail)
	}
	const transient = 4
	switch {
	case ftpStatus(refused)/100 == transient:
		return nil, errBusy(refused).withScope(scopeConnection)
	case closed == nil:
		return nil, newServerError(Refused, "the server names no port for a data connection", "have it allow passive transfers").withDetail(refused)
	}
	// If the server still answers, the line is not to blame.
	if _, err := d.control.ask("NOOP"); err != nil && !isFinal(err) {
		return nil, err
	}
	return nil, newServerError(Refused, "cannot open a data connection", "let the server's passive ports through the firewall").withDetail(closed)
}

// passivePort looks for the numbers, since RFC 1123 lets a reply to PASV have any form, and RFC 2428 one to EPSV any delimiter.
func passivePort(reply string) (port string, found bool) {
	if numbers := regexp.MustCompile(`(?:\d+, *){4}(\d+), *(\d+)`).FindStringSubmatch(reply); numbers != nil {
		high, _ := strconv.Atoi(numbers[1])
		low, _ := strconv.Atoi(numbers[2])
		return strconv.Itoa(high<<8 + low), true
	}
	if number := regexp.MustCompile(`[[:punct:]]{3}(\d+)[[:punct:]]`).FindStringSubmatch(reply); number != nil {
		return number[1], true
	}
	return "", false
}

func tee(conn net.Conn, to io.Writer) net.Conn { return replayedConn{conn, io.TeeReader(conn, to)} }

// ftpsDataConn is a data connection under TLS.
type ftpsDataConn struct {
	*tls.Conn
	download bool
}

func (c *ftpsDataConn) Read(p []byte) (int, error) {
	c.download = true
	return c.Conn.Read(p)
}

// Close ends an upload gently. Under TLS 1.3 the server sends tickets, and
// closing with those unread resets the connection and cuts the file short.
func (c *ftpsDataConn) Close() error {
	if !c.download && c.ConnectionState().HandshakeComplete && c.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	// The server may have closed first. Its reply and the size tell how it went.
	_ = c.Conn.Close()
	return nil
}
