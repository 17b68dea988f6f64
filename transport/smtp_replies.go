package transport

import (
	"bufio"
	"errors"
	"net"
	"strings"
)

// smtpReplies is a connection that puts the server's lines into the forms that the client can read.
type smtpReplies struct {
	net.Conn
	lines   *bufio.Reader
	unread  strings.Reader
	rewrite func(line string) string // nil for none
}

func newSMTPReplies(conn net.Conn) *smtpReplies {
	return &smtpReplies{Conn: conn, lines: bufio.NewReader(conn)}
}

// rewriting applies rewrite to each line that exchange reads.
func (r *smtpReplies) rewriting(rewrite func(line string) string, exchange func() error) error {
	r.rewrite = rewrite
	defer func() { r.rewrite = nil }()
	return exchange()
}

func (r *smtpReplies) Read(p []byte) (int, error) {
	if r.unread.Len() == 0 {
		raw, err := r.lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, err
		}
		line := string(raw)
		// RFC 5321 allows a code without text.
		if code := strings.TrimRight(line, "\r\n"); len(code) == len("250") {
			line = code + " \r\n"
		}
		if r.rewrite != nil {
			line = r.rewrite(line)
		}
		r.unread.Reset(line)
	}
	return r.unread.Read(p)
}

// withoutPrompt drops the words of a login's prompt. The client gives up on those that are not base64, or that it does not expect.
func withoutPrompt(line string) string {
	if strings.HasPrefix(line, "334 ") {
		return "334 \r\n"
	}
	return line
}
