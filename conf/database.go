package conf

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote"
)

const (
	// parameterPattern is one keyword=value of a connection string. SQL Anywhere takes "#"
	// for "=", and quotes or braces around a value that holds a semicolon.
	parameterPattern = `(?:^|;)\s*(\w+)\s*[=#]\s*(?:"([^"]*)"|'([^']*)'|\{([^}]*)\}|([^;]*))`
	// keywordPattern tells a connection string, SQL Anywhere's or libpq's, from a file called shop#2.db.
	keywordPattern = `(?i:dbf|databasefile|dbn|databasename|dbname|dsn|datasourcename|filedsn|eng|server|servername|service|` +
		`host|port|uid|userid|user|pwd|password)\s*[=#]`
)

// ParseDatabase returns the path or URL that text names: it is one of those, or a
// connection string with DBF=. No error quotes text, which may hold a password.
func ParseDatabase(text string) (string, error) { return parseDatabase(text, "") }

func database(field *string, base string) setter {
	return func(text string) (err error) {
		*field, err = parseDatabase(text, base)
		return err
	}
}

func parseDatabase(text, base string) (string, error) {
	trimmed := strings.TrimSpace(text)
	scheme, _, hasColon := strings.Cut(strings.ToLower(trimmed), ":")
	switch {
	case trimmed == "":
		return "", errEmpty
	case isURL(trimmed):
		return trimmed, nil
	case exists(resolvePath(text, base)):
	case hasColon && slices.Contains(sysremote.DatabaseSchemes(), scheme):
		return "", fmt.Errorf("a database's URL starts with %s:// and both its slashes", scheme)
	case IsConnectionString(text):
		file, err := databaseFile(text)
		if err != nil {
			return "", err
		}
		text = file
	}
	return resolvePath(text, base), nil
}

// IsConnectionString reports whether text is a list of keyword=value, and not a path or a URL.
func IsConnectionString(text string) bool {
	return regexp.MustCompile(`^[\s;]*(\w+\s*[=#].*[;\s])?` + keywordPattern).MatchString(text)
}

func isURL(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && !strings.ContainsAny(scheme, `=#;/\`)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// databaseFile returns the DBF of a connection string.
func databaseFile(text string) (string, error) {
	file, unquoted := "", ""
	for _, found := range regexp.MustCompile(parameterPattern).FindAllStringSubmatch(text, -1) {
		if strings.EqualFold(found[1], "DBF") || strings.EqualFold(found[1], "DatabaseFile") {
			unquoted = strings.TrimSpace(found[5])
			file = found[2] + found[3] + found[4] + unquoted
		}
	}
	switch {
	case file == "":
		return "", errors.New("the connection string names no database file: add DBF=PATH, or give a path alone or a postgres:// URL")
	case regexp.MustCompile(`[\s,]` + keywordPattern).MatchString(unquoted):
		return "", errors.New("the connection string needs a semicolon after the path of DBF")
	}
	return file, nil
}
