package postgres

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// encoding names the character set that the database keeps its text in. The agent always speaks UTF-8.
func (s *session) encoding() string { return s.conn.PgConn().ParameterStatus("server_encoding") }

// checkEncoding refuses a database whose text the server cannot convert. One stray
// byte in its log would stop capture for good, and keep that log from being freed.
func (s *session) checkEncoding() error {
	if name := s.encoding(); name == "SQL_ASCII" || name == "MULE_INTERNAL" {
		return s.server.errorf("its encoding is %s, whose text cannot be relied on to convert to UTF-8; use a database made with "+
			"CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0, and move any data there with pg_dump", name)
	}
	return nil
}

// explainLog names the way past a value that has no form in UTF-8, such as the byte 0x81 in WIN1252.
func (sv *server) explainLog(err error) error {
	if !hasCode(err, codeUntranslatable) {
		return sv.explain(err)
	}
	return sv.newError(nil, err, "the server's log cannot be read: "+serverError(err).Message+
		"; correct any row that still has it, and then have every table compared anew with: DELETE FROM "+stateTable)
}

var (
	beyondASCII = regexp.MustCompile(`[^\x00-\x7f]|\\\{`)
	escaped     = regexp.MustCompile(`\\\{[0-9A-F]{2,6}\}`)
)

// escape writes € as \{20AC}, so that the agent's own tables can hold any text in any encoding.
func escape(text string) string {
	return beyondASCII.ReplaceAllStringFunc(text, func(found string) string {
		runes := []rune(found)
		return fmt.Sprintf(`\{%02X}%s`, runes[0], string(runes[1:]))
	})
}

func unescape(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(found string) string {
		code, _ := strconv.ParseInt(strings.Trim(found, `\{}`), 16, 32)
		return string(rune(code))
	})
}

// escapes reports whether the text that goes in and out of a portable statement is escaped.
func (c *control) escapes(sql string) bool {
	return c.translate(sql).ours && c.db.main.encoding() != "UTF8"
}
