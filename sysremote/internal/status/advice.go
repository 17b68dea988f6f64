package status

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/store"
)

// messageMissing reports whether one is known to have been sent and is not here, or what is stored does not continue the log.
func messageMissing(st *store.StreamState, stored int64) bool {
	return st.Gap() || stored > 0 && !st.Waiting()
}

// advice is a sentence on what a person might do about a stream that has so many stored messages, or "".
func advice(c *catalog.Catalog, p *peers.State, st *store.StreamState, stored int64) string {
	here, withheld := c.Site, catalog.Withheld(c, p.Peer)
	switch isMain := st == p.Main(); {
	case isMain && !p.Extracted:
		return fmt.Sprintf("It has no database yet: to make one, run: dbremote extract %s %[1]s.db", p.Name)
	case messageMissing(st, stored) && peers.Unreachable(p.Peer):
		return "A message is missing. " + resendRemedy(here, st)
	case messageMissing(st, stored):
		return fmt.Sprintf("A message is missing after offset %d; it is asked for again, and what came early is kept.", st.Received())
	case p.Wait(st).Reason != "":
		return fmt.Sprintf("Its changes wait because %s.", st.Wait.Reason)
	case isMain && recovery.InProgress(p) && !st.Diverged:
		return recovery.Advice(p)
	case isMain && p.Moving(st):
		return fmt.Sprintf("Messages go to its former link and address until it has heard of the move. If that link no longer works, "+
			"name another with --link: in one run here, with --peer %s, and then in one run there.", p.Name)
	case isMain && withheld != nil:
		var names []string
		for _, t := range withheld {
			names = append(names, t.Name)
		}
		return fmt.Sprintf("It is not sent %s until it has said that it can take such tables: upgrade dbremote there, if it has the first release.",
			strings.Join(names, ", "))
	}
	return ""
}

// joinAdvice is a sentence on an invited peer, or "".
func joinAdvice(p *catalog.Peer, stage peers.JoinStage, invited *store.Invitation) string {
	switch {
	case invited == nil:
	case p.Consolidated && stage == peers.Invited:
		return fmt.Sprintf("This site is waiting for its first load, which %s sends once it has received the acceptance: "+
			"run the agent here, there, and here again.", p.Name)
	case p.Consolidated && stage == peers.Loading:
		return "This site is waiting for its first load, which is applied when all of it has arrived."
	case invited.Loaded == 0:
		return fmt.Sprintf("Its invitation is not finished. Unless that is under way, run: dbremote invite %s %[1]s-new.invitation --replace", p.Name)
	case invited.Refused > 0:
		return "Note that " + peers.SecondJoin(p)
	case stage == peers.Invited:
		return "It has not accepted its invitation yet: give that to the command join there, and then run its agent."
	case stage == peers.Loading:
		return "It has not confirmed its first load yet."
	}
	return ""
}
