package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/dbremote/conf"
	"example.org/dbremote/internal/fileperm"
	"example.org/dbremote/sysremote"
)

func extractCommand(a *app) *cobra.Command {
	var how sysremote.Extraction
	cmd := &cobra.Command{
		Use:   "extract REMOTE TARGET",
		Short: "Fill a database for a remote",
		Long: `Fills the database TARGET with REMOTE's share, from one snapshot, and starts its
subscriptions. TARGET is named as for -c. A SQLite file is created; a PostgreSQL
database must exist. It holds the key to REMOTE's messages: carry it there safely.`,
		Example: `  dbremote extract -c hq.db shop shop.db
  dbremote extract -c hq.db shop shop.db --link ftp://shop@example.org/drop
  dbremote extract -c hq.db depot postgres://app@depot.example.org/sales
  dbremote extract -c hq.db shop new.db --replace    # the shop's disk has died`,
		Args: argumentCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runExtract(cmd.Context(), a, args[0], args[1], how)
		},
	}
	flags := cmd.Flags()
	remoteFlags(flags, &how.Link, &how.Address)
	flags.StringVar((*string)(&how.Existing), "existing", "", "what becomes of rows that TARGET has: `replace|keep`")
	flags.BoolVar(&how.Replace, "replace", false, "extract a remote again, which shuts out its old database")
	return cmd
}

// remoteFlags say how a new remote is reached.
func remoteFlags(flags *pflag.FlagSet, link, address *string) {
	flags.StringVar(link, "link", "", "the folder or `URL` by which the remote reaches messages (default: this site's)")
	flags.StringVar(address, "address", "", "the `ADDRESS` of the remote's inbox (default: its name)")
}

func runExtract(ctx context.Context, a *app, remote, target string, how sysremote.Extraction) (err error) {
	switch how.Existing = sysremote.Existing(strings.ToLower(string(how.Existing))); how.Existing {
	case "", sysremote.ReplaceExisting, sysremote.KeepExisting:
	default:
		return usagef("--existing takes replace or keep, not %q", how.Existing)
	}
	if target, err = conf.ParseDatabase(target); err != nil {
		return usagef("TARGET: %v", err)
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
		report, err := site.Extract(ctx, remote, target, how)
		if err != nil {
			return err
		}
		report.Caveats = append(report.Caveats, exposureCaveat(target, a.config.Database)...)
		a.printReport(report, "%s is now the remote %s, with %s in %s.",
			sysremote.DatabaseName(target), remote, counted(report.Rows, "row"), counted(report.Tables, "table"))
		return nil
	})
}

// exposureCaveat tells of a database that existed before, whose permissions are its application's
// business, and of one on a disk that has no permissions.
func exposureCaveat(database, source string) []string {
	if !fileperm.Exposes(database, source) {
		return nil
	}
	return []string{fmt.Sprintf("More users can read %s than %s, and it now holds a key: restrict it with chmod.",
		database, sysremote.DatabaseName(source))}
}
