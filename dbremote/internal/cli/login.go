package cli

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"

	"golang.org/x/term"

	"example.org/dbremote/sysremote"
)

// useOwnSite is [useSite] for the site that the settings name. A remedy names a server without
// its password, so a person at a terminal is asked for that if the server wants it.
func (a *app) useOwnSite(options sysremote.Options, work func(*sysremote.Site) error) error {
	opened := false
	err := useSite(a.config.Database, options, func(site *sysremote.Site) error {
		opened = true
		return work(site)
	})
	if opened || !errors.Is(err, sysremote.ErrPassword) || !a.askForPassword() {
		return err
	}
	return useSite(a.config.Database, options, work)
}

// askForPassword puts what a person types into the database's URL, unless that has a password. It reports whether it has.
func (a *app) askForPassword() bool {
	input, isFile := a.stdin.(*os.File)
	u, err := url.Parse(a.config.Database)
	if err != nil || !isFile || !isTerminal(input) || !isTerminal(a.console.errOut.w) {
		return false
	}
	if _, given := u.User.Password(); given || u.Query().Has("password") {
		return false
	}
	fmt.Fprintf(a.console.errOut, "Password for %s: ", sysremote.DatabaseName(a.config.Database))
	password, ok := readPassword(input)
	fmt.Fprintln(a.console.errOut)
	if ok {
		u.User = url.UserPassword(u.User.Username(), password)
		a.config.Database = u.String()
	}
	return ok
}

// readPassword reads in raw mode, where Ctrl-C ends the line. As a signal it would not interrupt the reading.
func readPassword(input *os.File) (password string, ok bool) {
	before, err := term.MakeRaw(int(input.Fd()))
	if err != nil {
		return "", false
	}
	defer func() { _ = term.Restore(int(input.Fd()), before) }()
	password, err = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{input, io.Discard}, "").ReadPassword("")
	return password, err == nil && password != ""
}
