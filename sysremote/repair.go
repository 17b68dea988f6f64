package sysremote

import (
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/exceptions"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/verify"
)

type (
	// An Exception is a change that was held, or a value that lost a conflict.
	Exception = exceptions.Exception
	// Values are some columns of a row, in the table's order.
	Values = exceptions.Values
	// A Value is one of them.
	Value = exceptions.Value
	// VerifyOptions tune [Site.Verify].
	VerifyOptions = verify.Options
)

// Exceptions calls each for every exception, oldest first. each may call the Site.
func (s *Site) Exceptions(each func(Exception) error) error { return exceptions.Each(s.site, each) }

// Retry makes the exceptions' changes as if they were written here now, in the order
// of their ids, and removes them. If one fails, none is made.
func (s *Site) Retry(ctx context.Context, ids ...int64) error {
	return schema.NewWriter(ctx, s.site, 0).InTx(func(tx *site.Tx) error { return exceptions.Retry(tx, ids) })
}

// Discard removes exceptions for good: all of them, or none if an id is unknown.
func (s *Site) Discard(ctx context.Context, ids ...int64) error {
	return s.site.Write(ctx, func(tx *site.ControlTx) error { return exceptions.Discard(tx, ids) })
}

// Verify starts comparing a remote with its share, in place of any verification of the
// same tables that is under way. The work is done as the two sites run, and [Site.Status]
// has the outcome. It returns a sentence on each table that cannot be compared.
func (s *Site) Verify(ctx context.Context, remote string, o VerifyOptions) (notes []string, err error) {
	stopped, err := s.Stopped()
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(stopped, func(e *StoppedError) bool { return catalog.SameName(e.Peer, remote) }); i >= 0 {
		return nil, stopped[i]
	}
	return inTx(ctx, s, func(tx *site.Tx) ([]string, error) { return verify.Start(tx, remote, o) })
}

// RecoverOptions tune [Site.Recover].
type RecoverOptions struct {
	// DryRun changes nothing.
	DryRun bool
}

// Recover resumes with a peer after this site was restored from a backup, keeping what was
// written here since and what only the peer still has. The work is done as the two sites
// run. It returns sentences on what happens next.
//
// Nothing is changed until the peer's messages have proved that it is this site that was restored.
func (s *Site) Recover(ctx context.Context, peer string, o RecoverOptions) (notes []string, err error) {
	if o.DryRun {
		return site.Get(s.site, func(tx *site.ControlTx) ([]string, error) { return recovery.Plan(tx, peer) })
	}
	return inTx(ctx, s, func(tx *site.Tx) ([]string, error) { return recovery.Start(tx, peer) })
}
