package sysremote

import (
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/exceptions"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/verify"
)

type (
	// An Exception is a change that was held, or a value that lost a conflict.
	Exception = exceptions.Exception
	// An ExceptionFilter picks exceptions, here or at a remote. The zero value picks all of this site's.
	ExceptionFilter = exceptions.Filter
	// An ExceptionListing is a remote's exceptions as it has last reported them.
	ExceptionListing = exceptions.Listing
	// Values are some columns of a row, in the table's order.
	Values = exceptions.Values
	// A Value is one of them.
	Value = exceptions.Value
	// VerifyOptions tune [Site.Verify].
	VerifyOptions = verify.Options
)

// Exceptions calls each for every exception, oldest first. each may call the Site.
func (s *Site) Exceptions(each func(Exception) error) error {
	return s.FindExceptions(ExceptionFilter{}, each)
}

// FindExceptions is [Site.Exceptions] for those that a filter picks. A remote's are as it has last reported them.
func (s *Site) FindExceptions(f ExceptionFilter, each func(Exception) error) error {
	return exceptions.Each(s.site, f, each)
}

// ReportedExceptions returns those of the remote that f.At names, with what else its last report says of them.
func (s *Site) ReportedExceptions(f ExceptionFilter) (*ExceptionListing, error) {
	return site.Get(s.site, func(tx *site.ControlTx) (*ExceptionListing, error) { return exceptions.Reported(tx, f) })
}

// Retry makes the exceptions' changes as if they were written here now, in the order of their ids, and removes
// them. If one fails, none is made. A value that was written since, and is replaced, becomes an exception itself.
func (s *Site) Retry(ctx context.Context, ids ...int64) (err error) {
	if len(ids) > 0 {
		_, err = s.RetryMatching(ctx, ExceptionFilter{IDs: ids})
	}
	return err
}

// RetryMatching is [Site.Retry] for all that a filter picks, and returns how many that are. Each of set is
// COLUMN=LITERAL, and takes the place of the exception's own value. One that a recovery has left to be settled by hand is passed over,
// or refused if f names it.
//
// With f.At, the order is logged for that remote, which carries it out when it runs. It takes no exception that is newer
// than the remote's last report, and the count is of those which that report lists.
func (s *Site) RetryMatching(ctx context.Context, f ExceptionFilter, set ...string) (int, error) {
	return inTx(ctx, s, func(tx *site.Tx) (int, error) { return exceptions.Give(tx, exceptions.Order{Filter: f, Set: set}) })
}

// Discard removes exceptions for good: all of them, or none if an id is unknown.
func (s *Site) Discard(ctx context.Context, ids ...int64) (err error) {
	if len(ids) > 0 {
		_, err = s.DiscardMatching(ctx, ExceptionFilter{IDs: ids})
	}
	return err
}

// DiscardMatching is to [Site.Discard] as [Site.RetryMatching] is to [Site.Retry].
func (s *Site) DiscardMatching(ctx context.Context, f ExceptionFilter) (n int, err error) {
	if f.At != "" {
		return inTx(ctx, s, func(tx *site.Tx) (int, error) { return exceptions.Give(tx, exceptions.Order{Filter: f, Discard: true}) })
	}
	err = s.site.Write(ctx, func(tx *site.ControlTx) (err error) {
		n, err = exceptions.Discard(tx, f)
		return err
	})
	return n, err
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
	err = s.site.Write(ctx, func(tx *site.ControlTx) error {
		if _, err := recovery.Plan(tx, peer); err != nil {
			return err
		}
		return recovery.Prepare(tx) // That comes before the captured writes are logged.
	})
	if err != nil {
		return nil, err
	}
	return inTx(ctx, s, func(tx *site.Tx) ([]string, error) { return recovery.Start(tx, peer) })
}
