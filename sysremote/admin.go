package sysremote

import (
	"context"

	"example.org/dbremote/sysremote/internal/admin"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// Exec runs administration statements, all or none, and logs what remotes need to
// follow them. It returns sentences for the person who gave them.
func (s *Site) Exec(ctx context.Context, statements string) (notes []string, err error) {
	return admin.Exec(ctx, s.site, statements)
}

type (
	// A ShareChange is what statements would do to the rows of one remote.
	ShareChange = admin.ShareChange
	// A TableChange counts the rows of one table that would enter a share, and leave it.
	TableChange = admin.TableChange
)

// DryRun checks statements as [Site.Exec] does, and returns the rows that each remote would gain and lose. It changes nothing.
func (s *Site) DryRun(ctx context.Context, statements string) (changes []ShareChange, notes []string, err error) {
	return admin.DryRun(ctx, s.site, statements)
}

// Dump returns the site's present topology as statements.
func (s *Site) Dump() (statements string, err error) { return site.Get(s.site, admin.Dump) }

// SetLink stores the URL of the site's default link. It must hold no secret.
func (s *Site) SetLink(ctx context.Context, url string) error {
	return s.site.Write(ctx, func(tx *site.ControlTx) error { return admin.SetLink(tx, url) })
}

// SwitchChannel takes a channel into its group or out of it, at this site. While it is
// off it runs alone, and the others do not wait for it.
func (s *Site) SwitchChannel(ctx context.Context, channel string, on bool) error {
	return s.site.Write(ctx, func(tx *site.ControlTx) error { return channels.Switch(tx, catalog.Fold(channel), on) })
}

// MigrateOptions tune [Site.Migrate].
type MigrateOptions struct {
	// Local sends nothing of what the migration does: each site runs it by itself. The
	// application must not write meanwhile, since its writes would not be sent either.
	Local bool
}

// Migrate calls migration with capture out of its way, and then logs the difference in schema
// and data, also if it fails. Meanwhile other agents get [ErrBusy]. If the process dies, the next
// agent to run does the rest.
func (s *Site) Migrate(ctx context.Context, o MigrateOptions, migration func() error) error {
	return schema.Migrate(ctx, s.site, o.Local, migration)
}
