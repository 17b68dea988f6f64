package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

func joinCommand(a *app) *cobra.Command {
	var link, existing string
	cmd := &cobra.Command{
		Use:   "join FILE",
		Short: "Make a database the remote that an invitation is for",
		Long: `Makes the database that -c names a remote, from a FILE that "dbremote invite" wrote,
and takes the key out of FILE. A SQLite file is created; a PostgreSQL database must
exist. The next run accepts the invitation, and the tables and rows then arrive as
messages. A FILE of - is standard input.`,
		Example: `  dbremote join -c shop.db shop.invitation
  dbremote join -c postgres://app@localhost/shop shop.invitation --link /mnt/office/drop`,
		Args: argumentCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if existing != "" && !strings.EqualFold(existing, string(sysremote.KeepExisting)) {
				return usagef("join takes only --existing keep, not %q: to be rid of the rows, name a new database", existing)
			}
			return runJoin(cmd.Context(), a, args[0], sysremote.Joining{Link: link, KeepExisting: existing != ""})
		},
	}
	cmd.Flags().StringVar(&link, "link", "", "the folder or `URL` where messages are left (default: the invitation's)")
	cmd.Flags().StringVar(&existing, "existing", "", "`keep` the rows that the database has, and send up those in its share")
	return cmd
}

func runJoin(ctx context.Context, a *app, file string, how sysremote.Joining) (err error) {
	if err := a.needDatabase(); err != nil {
		return err
	}
	if how.Source, how.Invitation, err = a.readText(file); err != nil {
		return err
	}
	return storeLink(cmp.Or(how.Link, a.configuredFolder()), func(url string) error {
		how.Link = url
		joined, err := sysremote.Join(ctx, a.config.Database, how, a.siteOptions(writing))
		if err != nil {
			return err
		}
		report := &sysremote.Report{Caveats: slices.Concat(
			eraseKey(file, joined.Spent), linkCaveat(a, joined.Link), exposureCaveat(a.config.Database, how.Source))}
		a.printReport(report, "This is now the remote %s of %s. Run its agent: the first load comes as messages.",
			joined.Name, joined.Peers[0].Name)
		return nil
	})
}

// eraseKey replaces an invitation by its text without the key. Otherwise it could make
// a second database by mistake, which would take the first one's messages.
func eraseKey(file, spent string) (caveats []string) {
	info, err := os.Stat(file)
	if file == "-" || err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if err := overwrite(file, spent, int(info.Size())); err != nil {
		return []string{fmt.Sprintf("The key could not be taken out of the invitation (%v): delete that file.", err)}
	}
	return nil
}

// overwrite never leaves the file empty, and needs no room on its disk.
func overwrite(file, text string, size int) error {
	out, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = out.WriteString(text + strings.Repeat("\n", max(size-len(text), 0))); err == nil {
		err = out.Truncate(int64(len(text)))
	}
	return errors.Join(err, out.Close())
}

// linkCaveat notices a folder that is a path of the inviting machine.
func linkCaveat(a *app, link string) []string {
	folder, isFolder := transport.Folder(link)
	if link == "" || !isFolder || a.config.Default().Settings.URL != "" {
		return nil
	}
	if _, err := os.Stat(folder); err == nil {
		return nil
	}
	const caveat = `The link's folder %s is not there. If it has another path here, store that with "dbremote link set".`
	return []string{fmt.Sprintf(caveat, folder)}
}
