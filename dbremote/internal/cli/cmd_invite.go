package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func inviteCommand(a *app) *cobra.Command {
	var how sysremote.InviteOptions
	cmd := &cobra.Command{
		Use:   "invite REMOTE FILE",
		Short: "Invite a remote whose database cannot be reached",
		Long: `Writes a small FILE with which "dbremote join" makes REMOTE's database anywhere.
Its share then travels as messages. FILE holds a key: pass it on safely.
It works once.`,
		Example: `  dbremote invite -c hq.db shop shop.invitation
  dbremote invite -c hq.db shop shop.invitation --link sftp://shop@example.org/drop
  dbremote invite -c hq.db shop new.invitation --replace    # the shop's disk has died`,
		Args: argumentCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runInvite(cmd.Context(), a, args[0], args[1], how)
		},
	}
	flags := cmd.Flags()
	remoteFlags(flags, &how.Link, &how.Address)
	flags.BoolVar(&how.Replace, "replace", false, "invite a remote again, which shuts out its old database or invitation")
	return cmd
}

func runInvite(ctx context.Context, a *app, remote, file string, how sysremote.InviteOptions) (err error) {
	if file == "-" {
		return usagef("an invitation holds a key, and is never printed: name a file for it")
	}
	if how.Link, err = normalizeLink(how.Link); err != nil {
		return err
	}
	return a.withSite(writing, func(site *sysremote.Site) error {
		if how.Replace {
			if err := a.receiveLastMessages(ctx, site, remote); err != nil {
				return err
			}
		}
		report, err := site.Invite(ctx, remote, file, how)
		if err != nil {
			return err
		}
		a.printReport(report, `%s invites %s, with %s in %s. Take it there safely, for "dbremote join".`,
			file, remote, counted(report.Rows, "row"), counted(report.Tables, "table"))
		return nil
	})
}
