package peers

import (
	"context"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
)

// Edit loads a peer's state, lets edit change it, and saves it.
func Edit(tx *site.ControlTx, peer *catalog.Peer, edit func(*State)) error {
	p, err := Load(tx, peer)
	if err != nil {
		return err
	}
	edit(p)
	return Save(tx, p)
}

// Update is [Edit] in a transaction of its own, for a name that a person may have typed.
func Update(ctx context.Context, s *site.Site, name string, edit func(*site.ControlTx, *State) error) error {
	return s.Write(ctx, func(tx *site.ControlTx) error {
		p, err := Find(tx, name)
		if err != nil {
			return err
		}
		if err := edit(tx, p); err != nil {
			return err
		}
		return Save(tx, p)
	})
}

// UpdateAll lets edit change each extracted peer, and returns its results. It first tries without the write lock,
// so that a run with nothing to do writes nothing. Only the results of the try that counts are returned.
func UpdateAll[T any](ctx context.Context, s *site.Site, edit func(*site.ControlTx, *State) ([]T, error)) (results []T, err error) {
	var changed []*State
	try := func(tx *site.ControlTx) error {
		results, changed = nil, nil
		all, err := Extracted(tx)
		if err != nil {
			return err
		}
		for _, p := range all {
			more, err := edit(tx, p)
			if err != nil {
				return err
			}
			if results = append(results, more...); p.Changed() {
				changed = append(changed, p)
			}
		}
		return nil
	}
	if err := s.Read(try); err != nil || len(changed) == 0 {
		return results, err
	}
	err = s.Write(ctx, func(tx *site.ControlTx) error {
		if err := try(tx); err != nil {
			return err
		}
		return Save(tx, changed...)
	})
	return results, err
}
