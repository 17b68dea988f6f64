package sysremote

import (
	"context"

	"example.org/dbremote/sysremote/internal/admin"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
)

// PromoteOptions tune [Site.Promote].
type PromoteOptions struct {
	// Statements are run on those of the former top, as part of the promotion. They are for
	// a filter or a rule that this site's engine cannot read, and for remotes that are to be revoked.
	Statements string
	// DryRun changes nothing.
	DryRun bool
}

// Promote makes a standby the top of its tree, in place of a consolidated site that is lost. It first applies what
// was received from there. The remotes turn to it as the sites run. It returns sentences on what happens next.
func (s *Site) Promote(ctx context.Context, o PromoteOptions) (notes []string, err error) {
	edit := admin.Edit(o.Statements)
	notes, err = site.Get(s.site, func(tx *site.ControlTx) ([]string, error) { return standby.Plan(tx, edit) })
	if err != nil || o.DryRun {
		return notes, err
	}
	if _, err := s.Apply(ctx, ApplyOptions{Prompt: true}); err != nil {
		return nil, err
	}
	return inTx(ctx, s, func(tx *site.Tx) ([]string, error) { return standby.Promote(tx, edit) })
}
