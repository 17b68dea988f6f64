package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify"
)

// Read returns the site's state. Before [Status.MarkOverdue], only EXPECT EVERY makes a peer overdue.
func Read(tx *site.ControlTx) (*Status, error) {
	b := newBuilder(tx)
	b.status.Audits = audits(tx)
	if err := b.loadFigures(); err != nil {
		return nil, err
	}
	if err := b.build(false); err != nil {
		return nil, err
	}
	b.findWhoKeepsTheLog()
	b.status.addSubscriptions(tx.Catalog())
	return b.status, nil
}

// Problems returns those of [Read], at a cost that each run can bear. With caughtUp the schema is taken to be as the catalog has it.
func Problems(tx *site.ControlTx, caughtUp bool) ([]Problem, error) {
	b := newBuilder(tx)
	err := b.build(caughtUp)
	return b.status.Problems, err
}

func newBuilder(tx *site.ControlTx) *builder {
	c := tx.Catalog()
	return &builder{tx: tx, drift: new(schema.Drift), hasStandby: len(catalog.StandbysOf(c)) > 0, status: &Status{
		Site: c.Site, Address: c.Address, Link: c.Link, Time: tx.Now().UTC().Truncate(time.Millisecond), Depth: c.Depth, Standby: c.Succession.Ready,
		Problems: []Problem{}, Peers: []PeerStatus{}, Groups: []GroupStatus{}, Failures: []Failure{}, Undone: []Undone{},
	}}
}

func (b *builder) build(caughtUp bool) error {
	if err := b.load(caughtUp); err != nil {
		return err
	}
	for _, p := range b.peers {
		if err := b.addPeer(p); err != nil {
			return err
		}
	}
	b.addProblems()
	if err := b.addOwnLayers(); err != nil {
		return err
	}
	if err := b.addStandbyProblems(); err != nil {
		return err
	}
	b.status.sort()
	return nil
}

func audits(tx *site.ControlTx) []AuditStatus {
	all := []AuditStatus{}
	auditor, audited := tx.DB.Capture().(engine.Auditor)
	if !audited {
		return all
	}
	checked := auditor.Checked()
	for _, t := range catalog.CapturedTables(tx.Catalog()) {
		a := AuditStatus{Table: t.Name}
		if at, known := checked[t.ID]; known {
			a.Checked = &at
		}
		all = append(all, a)
	}
	return all
}

// A builder fills a Status, from what it has read for all peers at once.
type builder struct {
	tx         *site.ControlTx
	status     *Status
	hasStandby bool

	drift         *schema.Drift
	peers         []*peers.State
	queues        map[store.Stream]store.Queued
	inboxes       map[store.Stream]int64
	keys          map[string]*message.Key
	invited       map[string]bool
	held          map[string]store.HeldCount
	switching     map[string]bool
	reported      map[string]*Reported
	verifications map[string]*verify.Outcome
}

// loadFigures reads what no problem depends on.
func (b *builder) loadFigures() error {
	tx, control := b.tx, b.tx.Store
	var errs [6]error // These only read, so one that fails does the others no harm.
	b.status.Captured, errs[0] = tx.DB.Capture().Waiting()
	b.status.Log.Bytes, errs[1] = control.Log.Bytes()
	b.queues, errs[2] = control.Log.Queues()
	b.keys, errs[3] = control.PeerKeys.All()
	b.status.Conflicts, errs[4] = control.Exceptions.Count(store.Conflict)
	b.switching, errs[5] = control.KeyExchanges.Switching()
	return cmp.Or(errs[:]...)
}

func (b *builder) load(caughtUp bool) error {
	tx, control := b.tx, b.tx.Store
	var errs [8]error
	if !caughtUp {
		b.drift, errs[0] = schema.DetectDrift(tx)
	}
	b.peers, errs[1] = peers.All(tx)
	b.inboxes, errs[2] = control.Inbox.Counts()
	b.invited, errs[3] = control.Invitations.Peers()
	b.held, errs[4] = control.Exceptions.HeldBySite()
	hasRemotes := slices.ContainsFunc(tx.Catalog().Peers, func(p *catalog.Peer) bool { return !p.Consolidated })
	if hasRemotes {
		b.verifications, errs[5] = verify.Outcomes(tx)
	}
	if hasRemotes && !tx.Outdated() {
		errs[6] = b.readReports()
	}
	if !tx.Outdated() {
		errs[7] = cmp.Or(b.readNotes(), b.addUnknown())
	}
	return cmp.Or(errs[:]...)
}

func (b *builder) addPeer(p *peers.State) (err error) {
	var stage peers.JoinStage
	var invited *store.Invitation
	if b.invited[p.Name] {
		if stage, invited, err = p.JoinStage(b.tx); err != nil {
			return err
		}
	}
	declared := b.tx.Plan.Arrangement(p.Name).ChannelNames()
	for _, st := range p.Streams {
		row := b.rowOf(p, st)
		drained := row.OldestUnconfirmed == nil && row.Waiting == 0 && !st.Gap() && st.Cause == ""
		if drained && !slices.Contains(declared, st.Channel) {
			continue
		}
		row.Joining, row.Advice = stage, peers.CompleteRemedy(b.tx, p.Name, advice(b.tx.Catalog(), p, st, row.Waiting))
		row.Advice = strings.TrimSpace(row.Advice + " " + b.standbyAdvice(p, st))
		if st == p.Main() {
			row.Held, row.Verification, row.Report = b.held[p.Name].Count, b.verifications[p.Name], b.reported[p.Name]
			row.Advice = strings.TrimSpace(joinAdvice(p.Peer, stage, invited) + " " + row.Advice)
			row.Advice = strings.TrimSpace(row.Advice + " " + rekey.Advice(p.Peer, b.switching[p.Name]))
		}
		row.State = stateOf(&row, messageMissing(st, row.Waiting), recovery.InProgress(p))
		if err := b.addDelays(p, st, &row); err != nil {
			return err
		}
		b.status.Peers = append(b.status.Peers, row)
	}
	if p.Extracted {
		b.status.Groups = append(b.status.Groups, groupStatuses(b.tx, p)...)
	}
	return nil
}

func (b *builder) rowOf(p *peers.State, st *store.StreamState) PeerStatus {
	queued := b.queues[st.Stream]
	row := PeerStatus{
		Name: p.Name, Channel: st.Channel, Address: p.Address, LinkName: cmp.Or(b.tx.Plan.Arrangement(p.Name).LinkOf(st.Channel), p.LinkName),
		Consolidated: p.Consolidated, Extracted: p.Extracted, OneWay: p.KeepDays > 0, Standby: p.Standby,
		LogSent: st.LogSent.Offset, ConfirmSent: st.ConfirmSent.Offset, LogReceived: st.LogReceived.Offset, ConfirmReceived: st.ConfirmReceived,
		SendCount: st.SendCount, ReceiveCount: st.ReceiveCount, ResendCount: st.ResendCount, RereceiveCount: st.RereceiveCount,
		TimeSent: timeOrNil(st.TimeSent), TimeReceived: timeOrNil(st.TimeReceived), TimeCommitted: timeOfMillis(st.CommitTime),
		Unsent: queued.Unsent, Unconfirmed: queued.Unconfirmed, OldestUnconfirmed: timeOfMillis(queued.OldestUnconfirmed),
		LogBytes: queued.Bytes, Waiting: b.inboxes[st.Stream], Sent: Traffic(st.Outward), Received: Traffic(st.Inward),
		ExpectEvery: p.ExpectEvery.Seconds(), Stopped: whyStopped(b.tx, p.Peer, st, b.drift),
	}
	if wait := p.Wait(st); wait.Reason != "" {
		row.Wait = (*Wait)(&wait)
	}
	if st.CommitTime != 0 {
		row.Latency = &Latency{
			Total: seconds(st.LatencyMillis), Capture: seconds(st.CaptureMillis), Link: seconds(st.LinkMillis),
			Apply: seconds(st.LatencyMillis - st.CaptureMillis - st.LinkMillis),
		}
	}
	if key := b.keys[p.Name]; key != nil {
		row.ConfirmCode = peers.ConfirmCode(key, b.status.Site, st.Channel, st.LogReceived)
	}
	return row
}

// findWhoKeepsTheLog picks, among the peers that need the oldest block, the one that needs most.
func (b *builder) findWhoKeepsTheLog() {
	log, oldest := &b.status.Log, offsets.Offset(0)
	for _, p := range b.peers {
		var first store.Queued
		var bytes int64
		keptFor := p.Name
		for _, st := range p.Streams {
			if queued, keeps := b.queues[st.Stream]; keeps && (bytes == 0 || queued.First < first.First) {
				if first, keptFor = queued, p.Name; keptForStandby(st, queued) {
					keptFor = cmp.Or(strings.Join(b.tx.Catalog().Succession.Names, " or "), p.Name)
				}
			}
			bytes += b.queues[st.Stream].Bytes
		}
		if bytes > 0 && (log.KeptFor == "" || first.First < oldest || first.First == oldest && bytes > log.KeptBytes) {
			log.KeptFor, log.KeptBytes, log.Oldest, oldest = keptFor, bytes, timeOfMillis(first.FirstTime), first.First
		}
	}
}

func seconds(millis int64) float64 { return float64(millis) / 1000 }

func timeOfMillis(millis int64) *time.Time {
	if millis == 0 {
		return nil
	}
	return new(time.UnixMilli(millis).UTC())
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
