package catalog

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// How ids are cut into blocks, unless init was told otherwise.
const (
	// usualPeriod is how far ids may leap in a round of exchanges. It grows only once blocks are down to leastLength.
	usualPeriod = 40_000
	leastLength = 1_000
	// leastSeats is how many blocks a period is cut into at first.
	leastSeats = 4
	// A middle site asks for more ids once its blocks are shorter than askBelow. Until it gets them, it cuts none shorter than leastPart.
	askBelow  = 500
	leastPart = 100
	// MaxSeats is the most blocks that one remote is dealt.
	MaxSeats = 999_999
)

// KeyBlocks are the ids that one site may pick: Length of them from Start, and
// again every Period.
type KeyBlocks struct {
	Start  int64 `json:"start"`
	Length int64 `json:"length"`
	Period int64 `json:"period"`
}

// Holds reports whether an id is in one of the blocks.
func (b KeyBlocks) Holds(id int64) bool {
	return b.Period > 0 && id >= b.Start && (id-b.Start)%b.Period < b.Length
}

// Dealing is how a site shares its ids with its remotes. They are cut into a number of blocks (Seats)
// of one Length. The first ones are the site's own.
type Dealing struct {
	// Given are the ids that the consolidated site has dealt to this one. The top of the tree has them all.
	Given KeyBlocks `json:"given,omitzero"`
	// Size and Sites are what init was told, or 0.
	Size  int64 `json:"size,omitempty"`
	Sites int64 `json:"sites,omitempty"`

	Seats  int64 `json:"seats,omitempty"`
	Length int64 `json:"length,omitempty"`
	// Dealt counts the seats that are taken. None is taken twice, since the ids of a revoked remote live on.
	Dealt int64 `json:"dealt,omitempty"`
	// Asked is how many seats this site has asked its consolidated site for.
	Asked int64 `json:"asked,omitempty"`
}

// A FixedDealing is what a catalog of format 1 has in place of a [Dealing]. Dealt leaves out the site's own seat.
type FixedDealing struct {
	Stride int64 `json:"stride,omitempty"`
	Seats  int64 `json:"seats,omitempty"`
	Dealt  int64 `json:"dealt,omitempty"`
}

// The defaults of format 1.
const fixedSize, fixedSites = 10_000, 1_000

// SetBlocks fixes the size of a block, and the number of sites that there is room for from the start.
// Either may be 0. It is for the top of the tree, before any blocks were dealt.
func SetBlocks(c *Catalog, size, sites int64) error {
	if size < 0 || size == 1 || sites < 0 || sites == 1 || size > math.MaxInt32 || sites > 1e6 {
		return errors.New("key blocks must hold 2 to 2,147,483,647 ids, and go round 2 to 1,000,000 sites")
	}
	if sites > 0 {
		size = cmp.Or(size, fixedSize)
	}
	c.Dealing = Dealing{Size: size, Sites: sites}
	return nil
}

// UpgradeKeys turns global keys on in a catalog of format 1, and reports whether it was one.
// Blocks of a size that somebody chose stay as they are. The others are left for [DealBlocks] to cut anew.
func UpgradeKeys(c *Catalog) bool {
	old := c.Fixed
	if old == nil {
		return false
	}
	c.Fixed, c.GlobalKeys = nil, true
	if c.Depth == 0 && (old.Stride != fixedSize || old.Seats != fixedSites) {
		c.Dealing = Dealing{Size: old.Stride, Sites: old.Seats, Seats: old.Seats, Length: old.Stride, Dealt: old.Dealt + 1}
		return true
	}
	if c.Depth > 0 {
		c.Dealing.Given = KeyBlocks{Start: c.Keys.Start, Length: c.Keys.Length, Period: cmp.Or(old.Stride, c.Keys.Period)}
	}
	if old.Seats > 0 {
		c.Dealing.Seats = math.MaxInt32 // That is far more than any site needs.
	}
	return true
}

// TakeBlocks records the ids that the consolidated site has dealt to this one. [DealBlocks] shares them out.
func TakeBlocks(c *Catalog, given KeyBlocks) {
	if given != c.Dealing.Given {
		c.Keys, c.Dealing = given, Dealing{Given: given}
	}
}

// DealBlocks gives each remote its key blocks. If the seats are too few for that, or far too many, it cuts the
// ids anew. It reports whether that has taken ids from some site, which may go on picking them until it is told.
func DealBlocks(c *Catalog) (recut bool) {
	d, remotes := &c.Dealing, Remotes(c)
	if c.Depth > 0 && (d.Given.Length == 0 || d.Seats == 0 && len(remotes) == 0) {
		return false
	}
	unserved := slices.DeleteFunc(slices.Clone(remotes), func(p *Peer) bool { return p.Keys.Length >= d.share(p.seats())*d.Length })
	free := d.Seats - d.Dealt - sum(unserved, func(p *Peer) int64 { return d.share(p.seats()) })
	fitted := d.fit(remotesToSeat(c))
	growsUnseen := len(remotes) == 0 && fitted.Seats > d.Seats
	if d.Seats == 0 || free < 0 || fitted.Seats*4 <= d.Seats || growsUnseen {
		recut, *d, unserved = d.Seats > 0, fitted, remotes
		c.Keys = d.take(d.own(d.Seats))
		for _, p := range c.Peers {
			if !p.Extracted {
				p.Keys = KeyBlocks{}
			}
		}
	}
	for _, p := range unserved {
		keys := d.take(p.seats())
		if keys.Start == p.Keys.Start && keys.Length == p.Keys.Length && keys.Period != p.Keys.Period {
			keys.Start += keys.Period // A remote of format 1 overlooks a change of nothing but the period.
		}
		p.Keys = keys
	}
	return recut
}

// remotesToSeat returns those that the ids are cut for. At the top of the tree, where ids are plenty, that includes the
// remotes which are granted and have no database yet: each new cut sends every remote its definition again.
func remotesToSeat(c *Catalog) []*Peer {
	if c.Depth > 0 {
		return Remotes(c)
	}
	return slices.DeleteFunc(slices.Clone(c.Peers), func(p *Peer) bool { return p.Consolidated })
}

// SeatsToAsk returns how many seats a middle site needs of its consolidated site, or 0 if it has ids enough or has asked already.
func SeatsToAsk(c *Catalog) int64 {
	d := c.Dealing
	seats := d.seatsFor(sum(Remotes(c), (*Peer).seats))
	if d.Given.Length == 0 || d.Seats == 0 || d.Given.Length/seats >= askBelow || seats <= d.Asked {
		return 0
	}
	return seats
}

func (p *Peer) sites() int64 { return max(p.AskedBlocks, 1) }
func (p *Peer) seats() int64 { return max(p.KeyBlocks, p.sites()) }

func sum(remotes []*Peer, of func(*Peer) int64) (total int64) {
	for _, p := range remotes {
		total += of(p)
	}
	return total
}

// fit returns a dealing that has room for the remotes, and no seat taken yet.
func (d Dealing) fit(remotes []*Peer) Dealing {
	d.Seats, d.Dealt = d.seatsFor(sum(remotes, (*Peer).seats)), 0
	if d.Given.Length == 0 {
		d.Length = cmp.Or(d.Size, max(usualPeriod/d.seatsFor(sum(remotes, (*Peer).sites)), leastLength))
	} else if d.Length = d.Given.Length / d.Seats; d.Length < leastPart {
		d.Seats, d.Length = d.seatsFor(int64(len(remotes))), min(leastPart, d.Given.Length)
		if d.Given.Length/d.Length >= d.Seats {
			d.Seats = 2 * (d.Given.Length / d.Length) // A remote that wants several seats has to wait for them.
		}
	}
	return d
}

// seatsFor returns how many seats it takes to deal so many. Doubling keeps it rare that ids are cut anew.
func (d Dealing) seatsFor(dealt int64) int64 {
	seats := cmp.Or(d.Sites, leastSeats)
	for seats-d.own(seats) < dealt {
		seats *= 2
	}
	return seats
}

// own returns how many seats the site keeps. A site with many remotes is likely to be the busiest.
func (d Dealing) own(seats int64) int64 {
	if d.Size > 0 {
		return 1
	}
	return seats / leastSeats
}

// inARow returns how many seats lie side by side. A middle site that is short of ids spreads its seats over several of its blocks.
func (d Dealing) inARow() int64 {
	if d.Given.Length == 0 || d.Length == 0 {
		return d.Seats
	}
	return min(d.Seats, d.Given.Length/d.Length)
}

// share returns how many seats a site gets that wants so many.
func (d Dealing) share(wanted int64) int64 {
	if d.inARow() < d.Seats {
		return 1
	}
	return wanted
}

func (d *Dealing) take(wanted int64) KeyBlocks {
	seat, row, period := d.Dealt, d.inARow(), cmp.Or(d.Given.Period, d.Seats*d.Length)
	d.Dealt += d.share(wanted)
	return KeyBlocks{
		Start:  d.Given.Start + seat/row*period + seat%row*d.Length,
		Length: d.share(wanted) * d.Length,
		Period: (d.Seats + row - 1) / row * period,
	}
}
