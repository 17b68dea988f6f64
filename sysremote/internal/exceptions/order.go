package exceptions

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// An Order is a retry or a discard. One for a remote travels in the log, so it is done once, and after all that was logged before.
type Order struct {
	Filter
	Discard bool `json:"discard,omitempty"`
	// Set has a retry write other values, each given as COLUMN=LITERAL.
	Set []string `json:"set,omitempty"`
	// Newest is the last exception that the remote had reported. A filter takes no later one, which nobody has seen.
	Newest int64 `json:"newest"`
}

// Give carries out an order here, or sends it to the site that it is for. It returns how many exceptions
// that takes or, for a remote, how many of those in its report.
func Give(tx *site.Tx, o Order) (int, error) {
	if o.At == "" {
		o.Newest = math.MaxInt64
		return o.carryOut(tx)
	}
	if _, err := parseAssignments(o.Set); err != nil {
		return 0, err
	}
	all, err := Reported(tx.ControlTx, Filter{At: o.At})
	if err != nil {
		return 0, err
	}
	for _, id := range o.IDs {
		listed := slices.ContainsFunc(all.Exceptions, func(e Exception) bool { return e.ID == id })
		if !listed && (all.Unlisted == 0 || id > all.newest) {
			return 0, fmt.Errorf("%s has reported no exception %d: to list them, run: dbremote exceptions --at %s", all.Path, id, remedy.Quote(all.Path))
		}
	}
	picked := slices.DeleteFunc(all.Exceptions, func(e Exception) bool { return !o.picks(e.ID, e.Site, e.Table, e.Time) })
	if len(picked) == 0 && all.Unlisted == 0 {
		return 0, nil
	}
	o.At, o.Newest = all.Path, all.newest
	return len(picked), o.send(tx)
}

// send logs the order for the first site on its path.
func (o Order) send(tx *site.Tx) error {
	remote, rest, _ := strings.Cut(o.At, "/")
	if p := tx.Catalog().Peer(remote); p == nil || p.Consolidated || !p.Extracted || !p.Upgraded {
		return fmt.Errorf("%s has no remote %s that takes orders", tx.Catalog().Site, remote)
	}
	o.At = rest
	encoded, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return peers.Instruct(tx, remote, change.Compare, append([]byte(change.Order), encoded...))
}

// HandleOrder carries out or passes on an order from the consolidated site. After an error the transaction must be given up.
func HandleOrder(tx *site.Tx, in backlog.Instruction) error {
	var o Order
	if err := json.Unmarshal([]byte(strings.TrimPrefix(in.Blob, change.Order)), &o); err != nil {
		return err
	}
	if o.At != "" {
		return o.send(tx)
	}
	// Somebody here may have dealt with some meanwhile, or the order was given twice.
	var there []int64
	for _, id := range o.IDs {
		if e, err := tx.Store.Exceptions.From(id); err != nil {
			return err
		} else if e != nil && e.ID == id {
			there = append(there, id)
		}
	}
	if len(o.IDs) > 0 && len(there) == 0 {
		return nil
	}
	o.IDs = there
	_, err := o.carryOut(tx)
	return err
}

// RecordFailure keeps why an order could not be done, for the report.
func RecordFailure(tx *site.ControlTx, failure error) error {
	text := fmt.Sprintf("an order from above has failed at %s: %v", tx.Now().UTC().Format("2006-01-02 15:04:05 UTC"), failure)
	tx.Logger.Warnf("Note that %s", text)
	return tx.Store.Notes.Set(store.Note{Kind: store.FailedOrder, Time: tx.Now(), Text: health.Sentence(text)})
}

func (o Order) carryOut(tx *site.Tx) (int, error) {
	if o.Discard {
		return discard(tx.ControlTx, o.Filter, o.Newest)
	}
	set, err := parseAssignments(o.Set)
	if err != nil {
		return 0, err
	}
	ids, err := choose(tx.ControlTx, o.Filter, o.Newest, true)
	if err != nil {
		return 0, err
	}
	return len(ids), retry(tx, ids, set)
}
