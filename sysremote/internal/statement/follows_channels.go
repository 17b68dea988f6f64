package statement

import (
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A followsEdge is a table that FOLLOWS another in some publication, or whose SUBSCRIBE BY joins it.
type followsEdge struct {
	follower, followed change.TableID
	joins              bool
}

// splitFollowers holds the followers whose rows could arrive apart from those that they follow, since they
// are in another channel. For each it has the offset of the statement that made it so.
type splitFollowers map[followsEdge]int

// beforeScript stands for that offset if it was so before the script began.
const beforeScript = -1

// after returns the split followers of c, which the statement at that offset has just changed.
func (split splitFollowers) after(c *catalog.Catalog, offset int) splitFollowers {
	if len(c.Channels) == 0 {
		return nil
	}
	now := splitFollowers{}
	for _, p := range c.Publications {
		for _, a := range p.Articles {
			if !catalog.TravelsWithLeader(c, a) || c.Together(a.Table, a.Leader()) {
				continue
			}
			edge := followsEdge{a.Table, a.Leader(), a.Joins != 0}
			now[edge] = offset
			if since, known := split[edge]; known {
				now[edge] = since
			}
		}
	}
	return now
}

// check is for the end of the script, since a channel must exist before its ATOMIC group can.
func (split splitFollowers) check(c *catalog.Catalog) error {
	byFollower := func(a, b followsEdge) int { return int(a.follower) - int(b.follower) }
	for _, edge := range slices.SortedFunc(maps.Keys(split), byFollower) {
		follower, followed := c.TableByID(edge.follower), c.TableByID(edge.followed)
		if split[edge] == beforeScript || follower == nil || followed == nil {
			continue
		}
		clause := "FOLLOWS"
		if edge.joins {
			clause = "has a SUBSCRIBE BY that selects from"
		}
		return failf(split[edge],
			"table %s, in channel %s, %s %s, in channel %s, so its rows could arrive apart from those that they follow: "+
				"in the same script, put both tables in one channel, or both channels in one MCG with SYNCHMODE ATOMIC",
			show(follower.Name), c.ChannelOf(edge.follower), clause, show(followed.Name), c.ChannelOf(edge.followed))
	}
	return nil
}
