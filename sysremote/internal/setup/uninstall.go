package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/words"
)

// UninstallOptions say how a site is uninstalled.
type UninstallOptions struct {
	// Force abandons the changes that have not reached a peer or been applied here, and the exceptions.
	Force bool
}

// Uninstall takes out of a database all that made it a site. If it fails, the site is unchanged.
func Uninstall(ctx context.Context, database string, how UninstallOptions, o site.Options) (*Report, error) {
	// The site may be damaged, or no longer fit its catalog, so it is not opened as one.
	db, err := site.OpenDatabase(database, o)
	if err != nil {
		return nil, err
	}
	report, err := uninstall(ctx, db, engines.Name(database), how)
	return report, errors.Join(err, db.Close())
}

func uninstall(ctx context.Context, db engine.DB, database string, how UninstallOptions) (*Report, error) {
	// This first look locks nothing, so a refusal does not hold up the application.
	before, err := peekAtInventory(db)
	err = cmp.Or(err, ctx.Err())
	damaged := err != nil && before.isSite && !errors.Is(err, engine.ErrBusy) && ctx.Err() == nil
	switch {
	case damaged && !how.Force:
		return nil, site.Refusef(site.WouldLoseData, "%s is not uninstalled, because it cannot be checked for unsent changes (%v). First repair it", database, err)
	case err != nil && !damaged:
		return nil, err
	case len(before.losses) > 0 && !how.Force:
		return nil, before.refusal(database)
	}
	plan := engine.Uninstallation{Approve: func() ([]engine.CounterLeap, error) {
		if how.Force {
			return before.leaps, ctx.Err()
		}
		now, err := takeInventory(db)
		return now.leaps, cmp.Or(err, now.refusal(database), ctx.Err())
	}}
	if before.isSite {
		plan.Locks = before.catalog.ChannelNames()
	}
	done, err := db.Uninstall(plan)
	if err != nil {
		return nil, err
	} else if !done.Found {
		return nil, site.Refusef(site.NothingToUninstall, "%s is not a dbremote site, so there is nothing to uninstall", database)
	}
	return &Report{Caveats: append(before.caveats(), done.Kept...)}, nil
}

// refusal returns nil if uninstalling loses nothing.
func (v *inventory) refusal(database string) error {
	if len(v.losses) == 0 {
		return nil
	}
	return site.Refusef(site.WouldLoseData, "%s is not uninstalled, because it still has %s. First %s",
		database, words.List(v.losses), strings.Join(slices.Compact(v.remedies), ", and "))
}

// caveats say what is abandoned, and what is left to do at other sites.
func (v *inventory) caveats() (sentences []string) {
	if len(v.losses) > 0 {
		sentences = append(sentences, "It still had "+words.List(v.losses)+
			", which will not be delivered or applied now. The rows in your tables are unchanged.")
	}
	var remotes []string
	for _, p := range v.catalog.Peers {
		if p.Extracted && p.Consolidated {
			sentences = append(sentences, fmt.Sprintf(
				`%s keeps a log for this site until you run there: dbremote sql -e 'REVOKE REMOTE FROM "%s"'`, p.Name, v.catalog.Site))
		} else if p.Extracted {
			remotes = append(remotes, p.Name)
		}
	}
	if remotes != nil {
		sentences = append(sentences, fmt.Sprintf("Nobody will receive what %s may send: uninstall there too.", words.List(remotes)))
	}
	return sentences
}
