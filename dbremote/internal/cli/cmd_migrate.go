package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"example.org/dbremote/sysremote"
)

func migrateCommand(a *app) *cobra.Command {
	var how sysremote.MigrateOptions
	cmd := &cobra.Command{
		Use:   "migrate [--local] -- COMMAND...",
		Short: "Run an application's own migration, and replicate what it did",
		Long: `Runs COMMAND with capture out of its way, and then logs the difference in schema and
data for the next run to send. With --local nothing is sent: each site runs the
migration by itself, and messages for a schema that a site lacks wait until it has.`,
		Example: `  dbremote migrate -c hq.db -- python3 manage.py migrate
  dbremote migrate -c hq.db -- sqlite3 hq.db "ALTER TABLE customer DROP COLUMN fax"
  dbremote migrate -c shop.db --local -- ./upgrade.sh`,
		Args: argumentCount(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := exec.LookPath(args[0]); err != nil {
				return fmt.Errorf("the command cannot be run, so nothing was changed: %w", err)
			}
			return a.withSite(writing, func(site *sysremote.Site) error {
				return site.Migrate(cmd.Context(), how, func() error { return runMigration(cmd.Context(), a, args, how.Local) })
			})
		},
	}
	// The options after COMMAND are its own.
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&how.Local, "local", false, "send nothing that COMMAND does; stop the application first")
	return cmd
}

// migrationGrace is how long an interrupted command has to roll back before it is killed.
const migrationGrace = time.Minute

func runMigration(ctx context.Context, a *app, args []string, local bool) error {
	command := exec.CommandContext(ctx, args[0], args[1:]...) //nolint:gosec // To run it is what was asked for.
	command.Stdin, command.Stdout, command.Stderr = a.stdin, a.console.out, a.console.errOut
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, migrationGrace
	err := command.Run()
	if err == nil {
		return nil
	}
	fate := "is replicated"
	if local {
		fate = "stays at this site"
	}
	return fmt.Errorf("%s failed (%s); what it had done by then %s", args[0], err.Error(), fate)
}
