package sysremote

import (
	"context"

	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/setup"
)

type (
	// A Setup says what site a database is to be.
	Setup = setup.InitOptions
	// An Extraction says how a remote's database is made.
	Extraction = setup.ExtractOptions
	// Existing is what extraction does with the rows that it finds in the remote's tables.
	Existing = setup.Existing
	// InviteOptions tune [Site.Invite].
	InviteOptions = setup.InviteOptions
	// A Joining says how a database takes up an invitation.
	Joining = setup.JoinOptions
	// A Removal says how [Uninstall] goes about it.
	Removal = setup.UninstallOptions
	// A Report says what [Init] published or [Site.Extract] copied.
	Report = setup.Report
)

const (
	// ReplaceExisting deletes the rows.
	ReplaceExisting = setup.ReplaceExisting
	// KeepExisting sends them up. Where this site has another row of the same key, that wins, and the remote's
	// is kept there as an exception. Of the remote's former database, only what this site has not had is sent up.
	KeepExisting = setup.KeepExisting
)

// Init makes an existing database a site, at the top of a tree. If it fails, the database is unchanged.
func Init(ctx context.Context, database string, how Setup, o Options) (*Report, error) {
	return setup.Init(ctx, database, how, o)
}

// Extract fills a database for a remote from one snapshot, and starts its subscriptions.
// An unknown remote is granted and subscribed, if "everything" is the only publication.
// The target is created if need be, no more readable than this site's database; if Extract fails, it is left as it was.
func (s *Site) Extract(ctx context.Context, remote, target string, how Extraction) (*Report, error) {
	return setup.Extract(ctx, s.site, remote, target, how)
}

// Invite is [Site.Extract] for a database that cannot be reached. It puts the remote's
// share in the log, from one snapshot, and writes a small file for [Join]. The file
// must not exist, unless empty, and holds a key. The share is sent once the invitation is accepted.
func (s *Site) Invite(ctx context.Context, remote, file string, o InviteOptions) (*Report, error) {
	return setup.Invite(ctx, s.site, remote, file, o)
}

// Joined is what [Join] has made of a database.
type Joined struct {
	Topology
	// Spent is the text of the Invitation without its key, to be stored over it.
	Spent string
}

// Join makes a database the remote that an invitation is for. Its first sending accepts
// the invitation, and its tables and rows then arrive as messages.
// A SQLite file is created if need be; if Join fails, it is left as it was.
func Join(ctx context.Context, database string, j Joining, o Options) (*Joined, error) {
	c, err := setup.Join(ctx, database, j, o)
	if err != nil {
		return nil, err
	}
	return &Joined{Topology: topologyOf(c), Spent: invitation.Spend(j.Invitation)}, nil
}

// Uninstall takes out of a database all that made it a site, and leaves the application's
// rows as they are. If it fails, the site is unchanged. The report has only caveats.
func Uninstall(ctx context.Context, database string, how Removal, o Options) (*Report, error) {
	return setup.Uninstall(ctx, database, how, o)
}
