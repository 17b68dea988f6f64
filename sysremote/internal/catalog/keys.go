package catalog

import (
	"errors"
	"fmt"
	"math"
)

// The defaults of --global-keys, and the number of sites among which a middle site divides its blocks.
const (
	DefaultBlockSize = 10_000
	DefaultSites     = 1_000
	middleSites      = 100
)

// KeyBlocks are the ids that one site may pick: Length of them from Start, and
// again every Period.
type KeyBlocks struct {
	Start  int64 `json:"start"`
	Length int64 `json:"length"`
	Period int64 `json:"period"`
}

// Dealing records which key blocks a site has allocated to its remotes. Each period of ids is cut into a number of
// slots (Seats) of one length (Stride). Slot 0 is the site's own.
type Dealing struct {
	Stride int64 `json:"stride,omitempty"`
	Seats  int64 `json:"seats,omitempty"`
	// Dealt counts the slots given to remotes. None is given twice, since the
	// ids of a revoked remote live on.
	Dealt int64 `json:"dealt,omitempty"`
}

// SetBlocks cuts the ids into blocks of the given size for that many sites. It is
// for the top of the tree, before any were dealt.
func (c *Catalog) SetBlocks(size, sites int64) error {
	if size < 2 || sites < 2 || size > math.MaxInt32 || sites > 1e6 {
		return errors.New("key blocks must hold 2 to 2,147,483,647 ids, and go round 2 to 1,000,000 sites")
	}
	c.Keys = KeyBlocks{Length: size, Period: size * sites}
	c.Dealing = Dealing{Stride: size, Seats: sites}
	return nil
}

// Deal gives the remote its key blocks, unless it has enough already.
func (c *Catalog) Deal(remote *Peer) error {
	seats := max(remote.KeyBlocks, 1)
	if c.Depth > 0 {
		// A middle site cannot ask for more ids, so it keeps one in every middleSites of its blocks, and allocates the others.
		seats = 1
		if c.Dealing.Seats == 0 {
			if c.Keys.Period > math.MaxInt64>>16/middleSites {
				return errors.New("the tree is too deep for global keys: extract this remote from a site further up")
			}
			c.Dealing = Dealing{Stride: c.Keys.Period, Seats: middleSites}
			c.Keys.Period *= middleSites
		}
	}
	if remote.Keys.Length >= seats*c.Keys.Length {
		return nil
	}
	if c.Dealing.Dealt+seats >= c.Dealing.Seats {
		return fmt.Errorf("no key blocks are left for %s: %s has dealt %d of its %d; extract it from another site of the tree",
			remote.Name, c.Site, c.Dealing.Dealt, c.Dealing.Seats-1)
	}
	start := c.Keys.Start + (c.Dealing.Dealt+1)*c.Dealing.Stride
	remote.Keys = KeyBlocks{Start: start, Length: seats * c.Keys.Length, Period: c.Keys.Period}
	c.Dealing.Dealt += seats
	return nil
}

// Left returns how many ids of the site's present block come after highest.
// It is negative if the next id would be another site's.
func (k KeyBlocks) Left(highest int64) int64 {
	if highest < k.Start-1 || highest == math.MaxInt64 {
		return -1
	}
	if left := k.Length - (highest+1-k.Start)%k.Period; left > 0 {
		return left
	}
	return -1
}

// Next returns the first id of the site's first block that starts above highest,
// and false if the ids are used up.
func (k KeyBlocks) Next(highest int64) (int64, bool) {
	if highest < k.Start {
		return k.Start, true
	}
	if highest > math.MaxInt64-k.Period-k.Length {
		return 0, false
	}
	return highest - (highest-k.Start)%k.Period + k.Period, true
}
