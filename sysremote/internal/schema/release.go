package schema

import "example.org/dbremote/sysremote/internal/site"

// FollowReleases gives each remote the share that suits the release which its messages have named.
func FollowReleases(tx *site.Tx) error {
	next := tx.Catalog().Clone()
	for _, p := range next.Peers {
		p.Upgraded = p.Said.Upgraded
	}
	return Revise(tx, Revision{Next: next, SchemaOnly: true})
}
