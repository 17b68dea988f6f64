package scenario

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/statement"
	"example.org/dbremote/sysremote/internal/store"
)

// A Command is run inside a transaction of the site, with the rest of its line.
type Command func(s *Site, argument string) error

// Commands are those of every scenario. Besides them, "sync" has all sites send until nothing is left.
var Commands = map[string]Command{
	"admin":       (*Site).admin,       // STATEMENTS; only later extractions tell a remote of them
	"extract":     (*Site).extract,     // REMOTE
	"clock":       (*Site).setClock,    // SECONDS
	"uncaptured":  (*Site).uncaptured,  // SQL; a write that capture misses
	"log":         (*Site).printLog,    // PEER; prints what the peer has yet to apply
	"send":        (*Site).sendTo,      // PEER [CHANNEL]; has the peer apply that
	"prune":       (*Site).prune,       // PEER; drops from the log what the peer has applied
	"synchronize": (*Site).synchronize, // REMOTE TABLE; restates the table
	"sendup":      (*Site).sendUp,      // TABLE; sends it whole to the consolidated site, as after broken capture
	"exceptions":  (*Site).printExceptions,
	"retry":       (*Site).retry,        // ID
	"picked":      (*Site).insertPicked, // SQL; inserts whose ids count as picked by the database
	"dangling":    (*Site).printDangling,
}

func (s *Site) admin(statements string) error {
	c := s.Plan.Catalog().Clone()
	if _, err := statement.Run(statements, c, acceptAll{}); err != nil {
		return err
	}
	return s.SetCatalog(c)
}

// acceptAll leaves it to the plan to refuse a bad expression.
type acceptAll struct{}

func (acceptAll) Dialect() sqltoken.Dialect { return sqltoken.Mixed() }

func (acceptAll) Condition(*catalog.Table, string) error { return nil }
func (acceptAll) Label(*catalog.Table, string) error     { return nil }
func (acceptAll) Resolver(*catalog.Table, string) error  { return nil }
func (acceptAll) HasLink(string) bool                    { return true }

func (s *Site) setClock(seconds string) error {
	n, err := strconv.ParseInt(seconds, 10, 64)
	s.now = time.Unix(n, 0)
	return err
}

func (s *Site) uncaptured(sql string) error {
	_, err := s.DB.Exec(sql)
	return err
}

func (s *Site) insertPicked(sql string) error {
	if err := s.DB.Commit(); err != nil {
		return err
	}
	s.picking = true
	defer func() { s.picking = false }()
	return errors.Join(s.write(sql), s.DB.Begin())
}

// pickID counts from 1000 at the top, from 2000 at its remotes, and so on.
func (s *Site) pickID(*catalog.Table) (int64, error) {
	s.picks++
	return int64(s.Plan.Catalog().Depth+1)*1000 + s.picks - 1, nil
}

func (s *Site) sendTo(argument string) error {
	peer, channel, _ := strings.Cut(argument, " ")
	_, err := s.send(s.tree.site(peer), channel)
	return err
}

func (s *Site) prune(peer string) error {
	theirs, err := s.tree.site(peer).Store.Peers.Streams(s.Name)
	if err != nil {
		return err
	}
	for _, their := range theirs {
		u, err := s.Store.Peers.Get(store.Stream{Peer: peer, Channel: their.Channel})
		if err != nil {
			return err
		}
		u.Pruned = their.LogReceived
		if err := s.Store.Peers.Set(u); err != nil {
			return err
		}
		if err := s.Store.Log.Dequeue(u.Stream, u.Pruned.Offset); err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) synchronize(argument string) error {
	remote, table, _ := strings.Cut(argument, " ")
	return s.Session(remote, func(session *apply.Session) error {
		return session.Log.ToOrigin().Synchronize(s.Plan.Catalog().Table(table).ID, 0)
	})
}

func (s *Site) sendUp(table string) error {
	c := s.Plan.Catalog()
	return s.Session(c.Parent().Name, func(session *apply.Session) error { return session.SendUp(c.Table(table).ID, 0) })
}

func (s *Site) retry(argument string) error {
	id, err := strconv.ParseInt(argument, 10, 64)
	if err != nil {
		return err
	}
	e, err := s.Store.Exceptions.From(id)
	if err != nil || e == nil || e.ID != id {
		return fmt.Errorf("there is no exception %d: %w", id, err)
	}
	origin, retry := "", func(session *apply.Session, e *store.Exception) error {
		retrier := session.NewRetrier()
		if err := retrier.Retry(e); err != nil {
			return err
		}
		return retrier.Close()
	}
	if parent := s.Plan.Catalog().Parent(); parent != nil && e.Site == parent.Name {
		origin, retry = parent.Name, (*apply.Session).AskAgain
	}
	if err := s.Session(origin, func(session *apply.Session) error { return retry(session, e) }); err != nil {
		return err
	}
	return s.Store.Exceptions.Drop(id)
}

var opNames = map[change.Op]string{
	change.Insert: "insert", change.Update: "update", change.Delete: "delete", change.Restate: "restate", change.Ask: "ask",
	change.BeginSweep: "begin sweep", change.EndSweep: "end sweep",
}

// describe spells a change as "update item (id=1) (qty=5)": the values present in its old row, and those in its new one.
func describe(op change.Op, table string, rows ...store.Cells) string {
	text := opNames[op] + " " + table
	for _, cells := range rows {
		var values []string
		for _, cell := range cells {
			values = append(values, cell.Name+"="+cell.Value.String())
		}
		if values != nil {
			text += " (" + strings.Join(values, " ") + ")"
		}
	}
	return text
}

// printLog prints "commit" between transactions, and names every channel but main.
func (s *Site) printLog(peer string) error {
	parts, err := s.undelivered(s.tree.site(peer), "", s.Plan.DescribeWide)
	for i, p := range parts {
		if i > 0 && parts[i-1].committed && parts[i-1].Commit != p.Commit {
			s.Printf("commit")
		}
		channel := ""
		if p.Channel != catalog.MainChannel {
			channel = p.Channel + ": "
		}
		if len(p.changes) == 0 {
			s.Printf("%sheartbeat", channel)
		}
		for n, c := range p.changes {
			t := s.Plan.DescribeWide(c.Table)
			s.Printf("%s%s%s", channel, describe(c.Op, t.Name, store.CellsOf(t, c.Old), store.CellsOf(t, c.New)), remarks(p.changes, n))
		}
	}
	return err
}

func remarks(changes []change.Change, n int) (text string) {
	c := changes[n]
	paired := func(i int, op change.Op) bool {
		return i >= 0 && i < len(changes) && changes[i].Op == op && changes[i].Flags&change.Pair != 0
	}
	if c.Count > 1 {
		text += fmt.Sprintf(" x%d", c.Count)
	}
	if c.Op == change.Restate && c.Flags&change.Answer != 0 {
		text += " [answer]"
	}
	switch {
	case paired(n, change.Delete) && paired(n+1, change.Insert), paired(n-1, change.Delete) && paired(n, change.Insert):
		text += " [key change]"
	case paired(n, change.Delete):
		text += " [left]"
	}
	return text
}

// printExceptions prints for each its kind, where its values were written, the change that would bring them back, and why.
func (s *Site) printExceptions(string) error {
	for next := int64(0); ; {
		e, err := s.Store.Exceptions.From(next)
		if e == nil {
			return err
		}
		s.Printf("%s from %s: %s", e.Kind, e.Site, describe(e.Op, e.Table, e.Old, e.New))
		s.Printf("why: %s", e.Reason)
		next = e.ID + 1
	}
}

func (s *Site) printDangling(string) error {
	sentences, err := s.dangling.Report(func(_, _ change.TableID) bool { return false })
	for _, sentence := range sentences {
		s.Printf("%s", sentence)
	}
	return err
}
