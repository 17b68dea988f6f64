package cli

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote"
)

// remedies word each refusal in terms of the commands' flags.
var remedies = map[sysremote.Refusal]string{
	sysremote.NotASite:           "make it one with dbremote init, or name the right database with -c",
	sysremote.NothingToUninstall: "name the right database with -c",
	sysremote.WouldLoseData:      "give --force to go on all the same",
	sysremote.NeedsNewDatabase:   "name a new database with -c",
	sysremote.AlreadyThisRemote:  "add --replace and --existing to extract it anew",
	sysremote.AlreadyExtracted:   "add --replace to do it again, which cuts off its present database",
	sysremote.AlreadyInvited:     "add --replace to do it again, which withdraws that invitation",
	sysremote.AddressTaken:       "give another with --address",
	sysremote.RowsInCopy:         "add --existing replace to delete them, or --existing keep to send them up",
	sysremote.RowsInTarget:       "add --existing replace to delete them, or --existing keep to leave them there",
	sysremote.RowsAtJoin:         "name a new database with -c, or add --existing keep to send them up",
}

// errorText returns an error's words, with the remedy for a Go program replaced by the one for the command line.
func errorText(err error) string {
	refused, ok := errors.AsType[*sysremote.RefusedError](err)
	if !ok || remedies[refused.Kind] == "" {
		return err.Error()
	}
	return strings.Replace(err.Error(), refused.Error(), refused.WithRemedy(remedies[refused.Kind]), 1)
}

// siteArguments returns the flags with which a pasted command reaches this site from any folder. They hold no
// password. A URL that has one is left to the variable or the file that it came from, if it came from one.
func (a *app) siteArguments() (arguments []string) {
	_, fromFlag := a.overrides["database"]
	file := cmp.Or(a.configFile, os.Getenv("DBREMOTE_CONFIG"))
	switch database := a.config.Database; {
	case database == "":
	case !strings.Contains(database, "://"):
		arguments = []string{"-c", absolute(database)}
	case fromFlag || withoutSecrets(database) == database:
		arguments = []string{"-c", withoutSecrets(database)}
	}
	if file != "" {
		arguments = append(arguments, "--config", absolute(file))
	}
	return arguments
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// withoutSecrets returns a database's URL with its user and its settings, which it takes to log in.
func withoutSecrets(database string) string {
	u, err := url.Parse(database)
	if err != nil || strings.Contains(u.Path+u.Fragment, "@") {
		return sysremote.DatabaseName(database) // Part of the password may be anywhere.
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	secret := regexp.MustCompile(`(?i)password|secret|scram_`)
	settings := slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		name, err := url.QueryUnescape(name)
		return err != nil || secret.MatchString(name)
	})
	u.RawQuery = strings.Join(settings, "&")
	return u.String()
}

// complete has the commands in a text name this site.
func (c *console) complete(text string) string { return remedy.Complete(text, c.siteArguments) }

// pastable escapes a text, and ends a line after each of its commands. What follows is indented, so that it cannot pass for another message.
func pastable(text string) string {
	lines := remedy.Lines(text)
	for i, line := range lines {
		lines[i] = oneLine(line)
	}
	return strings.Join(lines, "\n    ")
}

// completeStatus returns a copy whose sentences are complete.
func (c *console) completeStatus(status *sysremote.Status) *sysremote.Status {
	s := *status
	s.Problems, s.Peers = slices.Clone(s.Problems), slices.Clone(s.Peers)
	for i := range s.Problems {
		p := &s.Problems[i]
		p.Message, p.Cause, p.Remedy = c.complete(p.Message), c.complete(p.Cause), c.complete(p.Remedy)
	}
	for i := range s.Peers {
		p := &s.Peers[i]
		if p.Advice = c.complete(p.Advice); p.Stopped != nil {
			p.Stopped = &sysremote.StoppedError{Peer: p.Stopped.Peer, Cause: p.Stopped.Cause, Remedy: c.complete(p.Stopped.Remedy)}
		}
	}
	return &s
}
