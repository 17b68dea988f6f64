package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// InviteOptions say how a remote is invited.
type InviteOptions struct {
	// Link is the remote's default link, by default this site's. Address replaces that of its grant.
	Link, Address string
	// Replace allows a remote that was extracted or invited before. Its former database or invitation stops working.
	Replace bool
}

// Invite puts a remote's share in the log, from one snapshot, and writes the file that [Join] needs.
func Invite(ctx context.Context, s *site.Site, remote, file string, how InviteOptions) (*Report, error) {
	e, err := newEnrollment(remote, how.Address, how.Replace)
	if err != nil {
		return nil, err
	}
	// The file comes first, so that a mistyped path does not cut off a remote.
	out, err := createInvitation(file)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(e.invite(schema.NewWriter(ctx, s, 0), how.Link, out), out.Close()); err != nil {
		_ = os.Remove(file) // What may be left of it is of no use to anybody.
		return nil, e.abandon(ctx, s, err)
	}
	return &e.report, e.handOver(ctx, s)
}

func createInvitation(file string) (*os.File, error) {
	if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = os.Remove(file) // An invite that was killed leaves this. If it stays, it is refused below.
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and is never overwritten: name a new file for the invitation", file)
	} else if err != nil {
		return nil, fmt.Errorf("%s cannot be created (%w): name a new file in a folder that you may write to", file, errors.Unwrap(err))
	}
	return out, nil
}

func (e *enrollment) invite(w *site.Writer, link string, out *os.File) error {
	load, err := newFirstLoad(e)
	if err != nil {
		return err
	}
	defer load.discard()
	var offer *invitation.Invitation
	err = w.InTx(func(tx *site.Tx) error {
		def, err := e.enrollInvited(tx)
		if err != nil {
			return err
		}
		offer = e.newInvitation(tx.Catalog(), def, link)
		if offer.Removed, err = lastRemoved(tx.ControlTx); err != nil {
			return err
		}
		return load.read(tx, def)
	})
	if err != nil {
		return err
	}
	offer.Loaded = load.end
	if err := load.log(w, &store.Invitation{Loaded: load.end, Secret: e.key[:], Accepted: offer.OneWay()}); err != nil {
		return err
	}
	text, err := offer.Text()
	if err != nil {
		return err
	}
	if _, err := out.WriteString(text); err != nil {
		return err
	}
	return out.Sync()
}

// enrollInvited enrolls the remote, which is sent nothing so far, and returns its definition.
func (e *enrollment) enrollInvited(tx *site.Tx) (*definition.Definition, error) {
	if err := e.replaceUnfinished(tx); err != nil {
		return nil, err
	}
	if former, err := tx.Store.Invitations.Get(e.remote); err != nil {
		return nil, err
	} else if former != nil && !former.Accepted && !e.replace {
		return nil, site.Refusef(site.AlreadyInvited, "%s has been invited already", e.remote)
	}
	def, err := e.enroll(tx)
	if err != nil {
		return nil, err
	}
	e.report.Tables = len(def.Tables)
	e.report.Caveats = slices.Concat(def.Dump.LeftOut, e.collisionCaveat(tx), e.zoneCaveat(tx, def.Spelling))
	if def.Terms.KeepDays > 0 {
		e.report.Caveats = append(e.report.Caveats,
			"A ONE WAY remote cannot answer with a key of its own, so every copy of this invitation can read its messages for good.")
	}
	return def, tx.Store.Invitations.Set(e.remote, &store.Invitation{Secret: e.key[:]})
}

func (e *enrollment) newInvitation(here *catalog.Catalog, def *definition.Definition, link string) *invitation.Invitation {
	offer := &invitation.Invitation{
		Remote:       invitation.Party{Name: e.remote, Address: def.Address},
		Consolidated: invitation.Party{Name: here.Site, Address: here.Address},
		Link:         cmp.Or(link, here.Link), Depth: here.Depth + 1, Terms: def.Terms, Start: e.start.Offset, Tag: e.start.Tag,
		Engine: def.Dump.Engine, Settings: def.Dump.Settings, Key: e.key[:], Former: e.former,
	}
	if def.Terms.KeepDays == 0 {
		offer.Key, offer.Public = (*invitation.Secret)(&e.key).Keys()
	}
	return offer
}
