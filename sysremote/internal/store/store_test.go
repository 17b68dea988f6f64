package store

import (
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/message"
)

var (
	shop, depot = MainStream("shop"), MainStream("depot")
	noon        = time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)
)

// newStore returns the store of a new SQLite database, in a transaction.
func newStore(t *testing.T) *Store {
	db := must(engines.Open(filepath.Join(t.TempDir(), "site.db"), engine.Options{Create: true}))
	t.Cleanup(func() { db.Close() })
	check(db.Begin())
	s := New(db)
	check(s.Create())
	return s
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func want[T any](t *testing.T, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %+v, want %+v", got, wanted)
	}
}

func commitAt(offset offsets.Offset) Entry {
	return Entry{Mark: offsets.Mark{Offset: offset, Tag: 7}, Committed: true, Changes: 1, Time: int64(offset)}
}

func TestAStreamsRowComesBackWhole(t *testing.T) {
	s, u := newStore(t), new(StreamState)
	for i, f := range u.fields() {
		switch {
		case strings.HasPrefix(f.Name, "time_") || f.Name == "wait_since":
			f.set(timeValue(noon.Add(time.Duration(i) * time.Millisecond)))
		case f.Kind == change.Text:
			f.set(change.String(f.Name))
		default:
			f.set(change.Int(i))
		}
	}
	check(s.Peers.Set(&StreamState{Stream: u.Stream}))
	check(s.Peers.Set(u))
	want(t, must(s.Peers.All()), []*StreamState{u})
}

func TestTheMainChannelComesFirstAndMustBeThere(t *testing.T) {
	s, bulk := newStore(t), Stream{Peer: "shop", Channel: "bulk"}
	check(s.Peers.Set(&StreamState{Stream: bulk}))
	if _, err := s.Peers.Streams("shop"); err == nil || !strings.Contains(err.Error(), "lost its row for shop") {
		t.Errorf("without its main channel: %v", err)
	}
	check(s.Peers.Set(&StreamState{Stream: shop}))
	want(t, must(s.Peers.Streams("shop")), []*StreamState{{Stream: shop}, {Stream: bulk}})
}

func TestABlockStaysUntilItsLastPeerIsDoneWithIt(t *testing.T) {
	s := newStore(t)
	check(s.Log.Append("main", []string{"shop", "depot"}, commitAt(5), []byte("block")))
	check(s.Log.Dequeue(shop, 5))
	want(t, must(s.Log.Block(must(s.Log.Last(depot)))), "block")
	check(s.Forget("depot"))
	want(t, must(s.Log.Bytes()), 0)
}

func TestEachPeersEntryHasHowFarItsOwnLogWasApplied(t *testing.T) {
	s := newStore(t)
	var peers []string
	for i := range 139 {
		peers = append(peers, fmt.Sprint("shop", i))
		for channel, offset := range map[string]int{"main": i + 1, "bulk": 1000 + i, "idle": 0} {
			u := &StreamState{Stream: Stream{Peer: peers[i], Channel: channel}}
			u.LogReceived.Offset = offsets.Offset(offset)
			check(s.Peers.Set(u))
		}
	}
	check(s.Log.Append("main", peers, commitAt(5), []byte("block")))
	for i, peer := range peers {
		want(t, must(s.Log.Last(MainStream(peer))).Seen, offsets.Vector{"main": offsets.Offset(i + 1), "bulk": offsets.Offset(1000 + i)})
	}
	if s.Log.Append("main", peers[:1], commitAt(5), []byte("other")) == nil {
		t.Error("an offset was queued twice")
	}
}

func TestALongQueueIsReadInOrderFromAnyOffset(t *testing.T) {
	s := newStore(t)
	const last = 2*pageRows + 10
	for offset := range offsets.Offset(last) {
		check(s.Log.Append("main", []string{"shop"}, commitAt(offset+1), []byte("b")))
	}
	for _, stop := range []offsets.Offset{11, pageRows + 10, last} {
		at := offsets.Offset(10)
		check(s.Log.Queue(shop, at, func(e Entry) (bool, error) {
			at++
			want(t, e.Mark.Offset, at)
			return at < stop, nil
		}))
		want(t, at, stop)
	}
	want(t, must(s.Log.CommitBefore(shop, 100, time.UnixMilli(50))).Offset, 49)
}

func TestARangeIsReadOnlyOnceAllItsPartsAreThere(t *testing.T) {
	s := newStore(t)
	receive := func(part int64, payload string) {
		m := &message.Message{Payload: []byte(payload)}
		m.Sender, m.Channel, m.Report.To.Offset = "shop", "main", 9
		m.Report.Part.Number, m.Report.Part.Count, m.Report.Part.Size = part, 2, 3
		check(s.Inbox.Add(m, noon))
	}
	receive(1, "def")
	receive(1, "xxx")
	want(t, must(s.Inbox.Walk(shop, 0).Next(0)), nil)
	receive(0, "abc")
	want(t, string(must(io.ReadAll(s.Inbox.Payload(*must(s.Inbox.Walk(shop, 0).Next(4)))))), "abcdef")
	check(s.Inbox.DropApplied(shop, 9))
	want(t, len(must(s.Inbox.Counts())), 0)
}

func TestAWalkTakesTheRangeSealedFirstAndKeepsThoseThatReachFurther(t *testing.T) {
	s := newStore(t)
	for sealed, span := range [][2]offsets.Offset{{0, 3}, {0, 9}, {3, 5}, {4, 12}, {13, 20}} {
		m := &message.Message{Sender: "shop", Channel: "main", TimeSealed: int64(sealed), Payload: []byte("x")}
		m.Report.From.Offset, m.Report.To.Offset, m.Report.Part.Count = span[0], span[1], 1
		check(s.Inbox.Add(m, noon))
	}
	walk, after := s.Inbox.Walk(shop, 0), offsets.Offset(0)
	for _, end := range []offsets.Offset{3, 9, 12} {
		after = must(walk.Next(after)).To.Offset
		want(t, after, end)
	}
	want(t, must(walk.Next(after)), nil)
}

func TestALateMessageWaitsForItsOwnPeersRecoveryHoweverLong(t *testing.T) {
	s := newStore(t)
	for _, stream := range []Stream{shop, depot} {
		report := offsets.Report{To: offsets.Mark{Offset: 9}, Part: offsets.Part{Count: 1}}
		check(s.Late.Add(&message.Message{Sender: stream.Peer, Channel: stream.Channel, Report: report, Payload: []byte("x")}, noon))
	}
	check(s.Late.DropOld(shop.Peer, noon.AddDate(1, 0, 0)))
	want(t, must(s.Late.First(shop)), nil)
	want(t, must(s.Late.First(depot)).To.Offset, 9)
}

func TestAHoldLastsUntilTheRemoteHasSeenItsAnswer(t *testing.T) {
	s := newStore(t)
	held := func(seen offsets.Vector) bool { return must(s.Holds.IsHeld("shop", "row", seen)) }
	check(s.Holds.Add(shop, "row"))
	want(t, held(offsets.Vector{"main": 1000}), true)
	check(s.Holds.SetAnswerOffset("shop", 20))
	want(t, held(offsets.Vector{"main": 19, "bulk": 30}), true)
	want(t, held(offsets.Vector{"main": 20}), false)
	check(s.Holds.Lift(shop, 19))
	want(t, must(s.Holds.Any("shop")), true)
	check(s.Holds.Lift(shop, 20))
	want(t, must(s.Holds.Any("shop")), false)
}

func TestARowIsRestatedOnceAndAsAnAnswerIfEitherRequestWasOne(t *testing.T) {
	s := newStore(t)
	for name, answers := range map[string][]bool{"a": {false, true}, "b": {true, false}, "c": {false, false}} {
		for _, answer := range answers {
			check(s.RestateQueue.Add("shop", Restatement{Name: name, Identity: change.Row{change.Int(1)}, Answer: answer}))
		}
	}
	var got []string
	check(s.RestateQueue.Each("shop", func(r Restatement) error {
		got = append(got, fmt.Sprint(r.Name, r.Answer))
		return nil
	}))
	want(t, got, []string{"atrue", "btrue", "cfalse"})
}

func TestEqualChildRowsAreCounted(t *testing.T) {
	s, order := newStore(t), ParentKey{Edge: 1, Reference: "order 7"}
	for range 2 {
		check(s.Followers.Add(order, "line", change.Row{change.Int(1)}))
	}
	for _, left := range []bool{true, false} {
		check(s.Followers.Drop(order, "line"))
		want(t, must(s.Followers.Any(order)), left)
	}
}

func TestChildrenMayBeDroppedWhileTheyAreListed(t *testing.T) {
	s, order := newStore(t), ParentKey{Edge: 1, Reference: "order 7"}
	for i := range pageRows + 1 {
		check(s.Followers.Add(order, fmt.Sprint(i), change.Row{change.Int(i)}))
	}
	check(s.Followers.Each(order, func(child change.Row) error { return s.Followers.Drop(order, fmt.Sprint(child[0].Int())) }))
	want(t, must(s.Followers.Any(order)), false)
}

func TestExceptionsOutliveANewExtractionAndTheirIdsNeverRepeat(t *testing.T) {
	s := newStore(t)
	e := Exception{ID: 1, Time: noon, Kind: Held, Site: "shop", New: Cells{{Column: 2, Name: "price", Value: change.Float(1.5)}}}
	check(s.Exceptions.Add(e))
	check(s.Create())
	want(t, must(s.Exceptions.From(0)), &e)
	check(s.Exceptions.Drop(1))
	check(s.Exceptions.Add(e))
	want(t, must(s.Exceptions.From(0)).ID, 2)
}

func TestAnIntervalAddsUpAndKeepsItsLongestWait(t *testing.T) {
	s := newStore(t)
	for _, i := range []Interval{{}, {Waited: 5 * time.Second, WaitingFor: "bulk"}, {Waited: time.Second, WaitingFor: "other"}} {
		i.Group, i.Channel, i.Start, i.Transactions = "sales", "main", noon, 2
		check(s.Groups.Monitor(i))
	}
	want(t, fmt.Sprint(must(s.one("SELECT num_trans, wait_time, waiting_for FROM sysremotemcgmon"))), "[6 5000 'bulk']")
	for i := range intervalsKept {
		check(s.Groups.Monitor(Interval{Group: "sales", Channel: "main", Start: noon.Add(time.Duration(i+1) * time.Second)}))
	}
	want(t, fmt.Sprint(must(s.one("SELECT count(*), min(monitor_time) FROM sysremotemcgmon"))), "[1000 '2024-02-29 12:00:01.000']")
}

func TestAStreamKeepsItsProgressWhenItIsSwitchedOff(t *testing.T) {
	s, off := newStore(t), Membership{Group: "sales", State: InactiveMember}
	check(s.Groups.SetMembership(shop, Membership{Group: "sales", State: ActiveMember}, noon))
	check(s.Groups.SetProgress(&StreamState{Stream: shop, Transactions: 3}, 0, noon))
	check(s.Groups.SetMembership(shop, off, noon))
	want(t, must(s.Groups.Memberships()), map[Stream]Membership{shop: off})
	want(t, must(s.number("SELECT num_trans FROM sysremotemcgsync")), 3)
}

func TestALeapExtendsTheLastOnlyIfNoIdWasUsedInBetween(t *testing.T) {
	s, table := newStore(t), &catalog.Table{ID: 1}
	for _, step := range []struct{ from, to, wantFrom int64 }{{3, 100, 3}, {100, 200, 3}, {205, 300, 205}} {
		check(s.CounterLeaps.Add(engine.CounterLeap{Table: table, From: step.from, To: step.to}))
		leaps := must(s.CounterLeaps.All(&catalog.Catalog{Tables: []*catalog.Table{table}}))
		want(t, leaps, []engine.CounterLeap{{Table: table, From: step.wantFrom, To: step.to}})
	}
}

func TestOldTagsArePrunedAndTheHorizonSaysHowFar(t *testing.T) {
	s := newStore(t)
	mark := func(n int64) offsets.Mark { return offsets.Mark{Offset: offsets.Offset(10 * n), Tag: offsets.Tag(n)} }
	const last = 32 * pruneEvery
	for n := int64(1); n <= last; n++ {
		check(s.AppliedTags.Add(shop, AppliedTag{Mark: mark(n), Time: n}))
	}
	const oldest = last - tagsKept + 1
	want(t, must(s.AppliedTags.Horizon(shop)), oldest)
	want(t, must(s.AppliedTags.Has(shop, mark(oldest))), true)
	want(t, must(s.AppliedTags.Has(shop, mark(oldest-1))), false)
	want(t, must(s.AppliedTags.Has(shop, offsets.Mark{Offset: 10*last + 1, Tag: last})), false)
}

func TestMapsThatHaveSpilledStayApart(t *testing.T) {
	s, large := newStore(t), strings.Repeat("x", spillBytes)
	maps := []*SpillMap{s.Temp.SpillMap(), s.Temp.SpillMap()}
	for i, m := range maps {
		check(m.Put("large", large))
		check(m.Put("name", "first"))
		want(t, must(m.Get("name")), "first")
		check(m.Put("name", fmt.Sprint(i)))
		check(m.Put("more", large))
	}
	want(t, must(s.number("SELECT count(*) FROM sysremotescratch")), 4)
	check(maps[0].Clear())
	want(t, must(maps[0].Get("name")), "")
	want(t, must(maps[1].Get("name")), "1")
	check(maps[1].Clear())
	want(t, must(s.number("SELECT count(*) FROM sysremotescratch")), 0)
}

func TestATargetsMapListsItsOwnNamesOnly(t *testing.T) {
	s := newStore(t)
	m, neighbour := s.Targets.Map(1, 'a'), s.Targets.Map(1, 'b')
	check(neighbour.Put("other", "x"))
	check(neighbour.Flush())
	var names, listed []string
	for i := range pageRows + 11 {
		names = append(names, fmt.Sprintf("%03d", i))
		check(m.Put(names[i], "x"))
	}
	check(m.Each(func(name string) error {
		listed = append(listed, name)
		return m.Put(name, "")
	}))
	check(m.Flush())
	want(t, listed, names)
	want(t, must(m.Empty()), true)
	want(t, must(neighbour.Empty()), false)
	check(s.Targets.DropMaps(1))
	want(t, must(neighbour.Empty()), true)
}

func TestATableCopyGivesItsRowsBackAcrossParts(t *testing.T) {
	s := newStore(t)
	row := func(i int) change.Row {
		return change.Row{change.Int(i), change.String(strings.Repeat("x", copyPartBytes/2))}
	}
	check(s.TableCopies.Add(1, func(each func(change.Row) error) error {
		for i := range 5 {
			check(each(row(i)))
		}
		return nil
	}))
	next := s.TableCopies.Read(1, 2)
	for i := range 5 {
		want(t, slices.Equal(must(next()), row(i)), true)
	}
	_, err := next()
	want(t, err, io.EOF)
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := newStore(t)
	want(t, must(s.Exists()), true)
	check(s.exec("UPDATE sysremotesite SET format = format + 1"))
	if _, err := s.Exists(); err == nil || !strings.Contains(err.Error(), "upgrade dbremote") {
		t.Error(err)
	}
}

func TestHistoryFollowsALongQueue(t *testing.T) {
	s := newStore(t)
	u := &StreamState{Stream: MainStream("shop")}
	var end offsets.Offset
	for _, step := range []struct{ logged, confirmed offsets.Offset }{{600, 0}, {600, 10}, {610, 20}, {610, 300}, {620, 600}, {620, 620}} {
		for ; end < step.logged; end++ {
			entry := commitAt(end + 1)
			entry.Changes = 2
			check(s.Log.Append("main", []string{"shop"}, entry, []byte("b")))
		}
		u.ConfirmSent.Offset = step.confirmed
		check(s.History.Add(u, NoLatency, time.Unix(int64(end), 0)))
		check(s.Log.Dequeue(u.Stream, step.confirmed))
		samples := must(s.History.All())[u.Stream]
		want(t, samples[len(samples)-1].Backlog, 2*int64(step.logged-step.confirmed))
	}
	want(t, must(s.Log.Bytes()), 0)
}
