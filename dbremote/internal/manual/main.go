// Manual prints the manual page of dbremote, in roff, from the commands' own help.
// Its arguments are the version and the date.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/dbremote/dbremote/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manual VERSION DATE")
		os.Exit(2)
	}
	fmt.Print(manual(cli.Commands(), os.Args[1], os.Args[2]))
}

const head = `.TH DBREMOTE 1 %s "dbremote %s" "User Commands"
.SH NAME
dbremote \- keep databases in step between sites that are rarely online
.SH SYNOPSIS
.B dbremote
.RI [ COMMAND ]
.RI [ FLAG ]...
.SH DESCRIPTION
`

const tail = `.SH EXIT STATUS
The first that holds:
.TP
.B 2
Wrong usage or configuration.
.TP
.B 1
Failed. The message names the cause.
.TP
.B 3
A person is needed: see
.BR "dbremote status" .
.TP
.B 75
Try later: another agent is running, the database stays locked, or a link is out of reach or full.
.TP
.B 0
Done.
.SH ENVIRONMENT
.TP
.B DBREMOTE_CONFIG
The configuration file, unless \-\-config names one.
.TP
.BI DBREMOTE_ KEY
A setting of that file, as in DBREMOTE_DATABASE. Flags beat variables, which beat the file.
.SH FILES
.TP
.I /etc/dbremote/NAME.yaml
The configuration that the systemd units dbremote@NAME.timer and dbremote\-continuous@NAME.service use.
.SH SEE ALSO
.I /usr/share/doc/dbremote/README.md
and the pages beside it.
`

func manual(root *cobra.Command, version, date string) string {
	page := new(strings.Builder)
	fmt.Fprintf(page, head, date, version)
	writeDescription(page, root)
	page.WriteString(".SH OPTIONS\nThese go with every command.\n")
	writeFlags(page, root.PersistentFlags())
	page.WriteString(".SH COMMANDS\n")
	writeCommands(page, root)
	return page.String() + tail
}

func writeCommands(page *strings.Builder, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(page, ".SS %s %s\n", escape(parent.CommandPath()), escape(cmd.Use))
		writeDescription(page, cmd)
		writeFlags(page, cmd.LocalFlags())
		writeCommands(page, cmd)
	}
}

func writeDescription(page *strings.Builder, cmd *cobra.Command) {
	text := cmd.Long
	if text == "" {
		text = cmd.Short + "."
	}
	page.WriteString(strings.ReplaceAll(escape(text), "\n\n", "\n.PP\n") + "\n")
	if cmd.Example != "" {
		fmt.Fprintf(page, ".PP\n.EX\n%s\n.EE\n", escape(cmd.Example))
	}
}

func writeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		page.WriteString(".TP\n")
		if flag.Shorthand != "" {
			fmt.Fprintf(page, `\fB\-%s\fR, `, flag.Shorthand)
		}
		fmt.Fprintf(page, `\fB\-\-%s\fR`, escape(flag.Name))
		value, usage := pflag.UnquoteUsage(flag)
		if flag.NoOptDefVal == "" {
			fmt.Fprintf(page, ` \fI%s\fR`, escape(value))
		}
		page.WriteString("\n" + escape(usage) + "\n")
	})
}

// escape keeps text from being read as roff's requests, and examples fit to be pasted into a shell.
func escape(text string) string {
	escaped := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "\n.", "\n\\&.").Replace("\n" + text)
	return escaped[1:]
}
