package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/dbremote/conf"
	"example.org/dbremote/dbremote/internal/report"
	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

type statusFlags struct {
	json, prometheus, html bool
	check, all             bool
	maxAge                 time.Duration
}

func statusCommand(a *app) *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [PEER...]",
		Short: "Show what is wrong, and how far each peer has come",
		Long: `Shows what needs a person and what to type, and then the peers, the worst first.
With PEER it shows all that is known of that one. It changes nothing.`,
		Example: `  dbremote status -c hq.db
  dbremote status -c hq.db shop
  dbremote status -c hq.db --check --max-age 2d
  dbremote status -c hq.db --html --max-age 2d > fleet.html`,
		Args: argumentCount(0, -1),
		RunE: func(_ *cobra.Command, peers []string) error {
			if f.json && (f.prometheus || f.html) || f.prometheus && f.html {
				return usagef("--json, --prometheus and --html do not go together: give one")
			}
			return a.withSite(reading, func(site *sysremote.Site) error { return runStatus(a, site, peers, f) })
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.prometheus, "prometheus", false, "print metrics in Prometheus's text format")
	flags.BoolVar(&f.html, "html", false, "print a page that needs no other file")
	flags.BoolVar(&f.all, "all", false, "list every peer and problem, even at a terminal")
	flags.BoolVar(&f.check, "check", false, "exit 3 if there is a problem, here or at a site below")
	const maxAgeUsage = "a peer is overdue if a change has been unconfirmed, or has waited, for this `TIME`"
	flags.Func("max-age", maxAgeUsage, func(text string) (err error) {
		f.maxAge, err = conf.ParseDuration(text, 0)
		return err
	})
	return cmd
}

func runStatus(a *app, site *sysremote.Site, peers []string, f statusFlags) error {
	status, err := site.Status()
	if err != nil {
		return err
	}
	status.Link = transport.Redact(cmp.Or(a.config.Default().Settings.URL, status.Link))
	if f.maxAge > 0 {
		status.MarkOverdue(f.maxAge)
	}
	if err := keepOnlyPeers(status, peers); err != nil {
		return err
	}
	// Output that was cut short is reported once, at the exit.
	if err := showStatus(a.console, site, status, len(peers) > 0, f); err != nil && a.console.out.err == nil {
		return err
	}
	if !f.check {
		return nil
	}
	if onScreen := a.console.outIsTerminal && !f.json && !f.prometheus && !f.html; onScreen && len(status.Problems) > 0 {
		return needsPersonError(counted(len(status.Problems), "problem") + ": see above")
	}
	var problems []error
	for _, problem := range status.Problems {
		problems = append(problems, needsPersonError(problem.Message))
	}
	return errors.Join(problems...)
}

func showStatus(c *console, site *sysremote.Site, status *sysremote.Status, detailed bool, f statusFlags) error {
	switch out := c.stdout(); {
	case f.json:
		text, err := indentedJSON(c.completeStatus(status), "")
		fmt.Fprintln(out, text)
		return err
	case f.prometheus:
		return report.Prometheus(out, status)
	case f.html:
		histories, err := site.Histories()
		if err != nil {
			return err
		}
		return report.Page(out, status, histories, f.maxAge, c.complete)
	case detailed:
		report.Details(screen{c}, status)
	default:
		report.Summary(screen{c}, status, c.outIsTerminal && !f.all)
	}
	return nil
}

// A screen is the console as a [report.Screen].
type screen struct{ console *console }

func (s screen) Line(text string)      { s.console.line("%s", text) }
func (s screen) Table(rows [][]string) { s.console.table(rows) }

// keepOnlyPeers leaves only the named peers, if any are named, and the problems that are theirs or the site's.
func keepOnlyPeers(status *sysremote.Status, names []string) error {
	if len(names) == 0 {
		return nil
	}
	var known []string
	for _, p := range status.Peers {
		known = append(known, p.Name)
	}
	wanted := map[string]bool{"": true}
	for _, name := range names {
		if wanted[strings.ToLower(name)] = true; slices.Contains(known, strings.ToLower(name)) {
			continue
		} else if meant, ok := suggest.Closest(name, known); ok {
			return usagef("%s has no peer %q: did you mean %s?", status.Site, name, meant)
		}
		return usagef("%s has no peer %q: to list its peers, run: dbremote status", status.Site, name)
	}
	status.Peers = slices.DeleteFunc(status.Peers, func(p sysremote.PeerStatus) bool { return !wanted[p.Name] })
	status.Groups = slices.DeleteFunc(status.Groups, func(g sysremote.GroupStatus) bool { return !wanted[g.Peer] })
	status.Problems = slices.DeleteFunc(status.Problems, func(p sysremote.Problem) bool { return !wanted[p.Peer] })
	return nil
}

// stoppedPeers returns an error for each peer that is stopped.
func stoppedPeers(status *sysremote.Status) error {
	var all []error
	for _, problem := range status.Problems {
		if problem.Kind == sysremote.StateStopped && problem.Peer != "" && problem.Site == "" {
			all = append(all, needsPersonError(problem.Message))
		}
	}
	return errors.Join(all...)
}
