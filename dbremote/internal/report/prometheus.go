package report

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"example.org/dbremote/sysremote"
)

// A metricsWriter writes Prometheus's text format, version 0.0.4.
type metricsWriter struct {
	out    *bufio.Writer
	status *sysremote.Status
	// name is that of the present metric. header holds its HELP and TYPE lines until its first sample is written.
	name, header string
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// metric starts a family. One whose name ends in _total is a counter.
func (m *metricsWriter) metric(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	m.name = "dbremote_" + name
	m.header = fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s %[3]s\n", m.name, help, kind)
}

// sample takes labels as names and values in turn.
func (m *metricsWriter) sample(value float64, labels ...string) {
	fmt.Fprintf(m.out, `%s%s{site="%s"`, m.header, m.name, labelEscaper.Replace(m.status.Site))
	for ; len(labels) > 0; labels = labels[2:] {
		fmt.Fprintf(m.out, `,%s="%s"`, labels[0], labelEscaper.Replace(labels[1]))
	}
	fmt.Fprintf(m.out, "} %s\n", strconv.FormatFloat(value, 'f', -1, 64))
	m.header = ""
}

// Prometheus writes a status as metrics.
func Prometheus(w io.Writer, s *sysremote.Status) error {
	m := &metricsWriter{out: bufio.NewWriter(w), status: s}
	m.site()
	m.peers()
	m.groups()
	return m.out.Flush()
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// age returns the seconds since a time, or 0 for nil.
func (m *metricsWriter) age(since *time.Time) float64 {
	if since == nil {
		return 0
	}
	return max(float64(m.status.Time.Sub(*since).Milliseconds())/1000, 0)
}

func (m *metricsWriter) site() {
	s := m.status
	m.metric("status_timestamp_seconds", "When these metrics were read.")
	m.sample(unixSeconds(s.Time))
	m.metric("problems", "Problems that need a person.")
	counts := map[sysremote.State]float64{}
	for _, problem := range s.Problems {
		counts[problem.Kind]++
	}
	kinds := []sysremote.State{
		sysremote.StateStopped, sysremote.StateFailing, sysremote.StateDiffers, sysremote.StateHeld, sysremote.StateOverdue, sysremote.StateGap,
	}
	for _, kind := range kinds {
		m.sample(counts[kind], "kind", string(kind))
	}
	m.metric("captured_changes", "Changes that the next run will pick up.")
	m.sample(float64(s.Captured))
	m.metric("exceptions", "Changes that are held, and values that lost a conflict.")
	m.sample(float64(s.Held), "kind", "held")
	m.sample(float64(s.Conflicts), "kind", "conflict")
	m.metric("log_bytes", "Size of the log.")
	m.sample(float64(s.Log.Bytes))
}

type (
	row = sysremote.PeerStatus
	// An emit adds a sample for a row, with any more labels.
	emit = func(value float64, labels ...string)
)

func (m *metricsWriter) perPeer(name, help string, visit func(*row, emit)) {
	m.metric("peer_"+name, help)
	for i := range m.status.Peers {
		p := &m.status.Peers[i]
		visit(p, func(value float64, labels ...string) {
			m.sample(value, append([]string{"peer", p.Name, "channel", p.Channel}, labels...)...)
		})
	}
}

func (m *metricsWriter) peers() {
	number := func(name, help string, of func(*row) int64) {
		m.perPeer(name, help, func(p *row, add emit) { add(float64(of(p))) })
	}
	timestamp := func(name, help string, of func(*row) *time.Time) {
		m.perPeer(name+"_timestamp_seconds", help, func(p *row, add emit) {
			if t := of(p); t != nil {
				add(unixSeconds(*t))
			}
		})
	}
	m.perPeer("state", "1 for the state that the peer is in.", func(p *row, add emit) { add(1, "state", string(p.State)) })
	number("unsent_changes", "Changes in the log that are not sent.", func(p *row) int64 { return p.Unsent })
	number("unconfirmed_changes", "Changes that are sent and not confirmed.", func(p *row) int64 { return p.Unconfirmed })
	m.perPeer("backlog_age_seconds", "Age of the oldest change that is not confirmed.", func(p *row, add emit) {
		add(m.age(p.OldestUnconfirmed))
	})
	number("log_bytes", "Size of the log that is kept for the peer.", func(p *row) int64 { return p.LogBytes })
	number("waiting_messages", "Messages that are stored and not applied.", func(p *row) int64 { return p.Waiting })
	m.perPeer("wait_seconds", "How long they have waited for another channel or a schema.", func(p *row, add emit) {
		if p.Wait == nil {
			add(0)
		} else {
			add(m.age(&p.Wait.Since))
		}
	})
	number("held_changes", "Changes from the peer that are held.", func(p *row) int64 { return p.Held })
	timestamp("heard", "When its last message arrived.", func(p *row) *time.Time { return p.TimeReceived })
	timestamp("commit", "When it logged the last commit that is applied here.", func(p *row) *time.Time { return p.TimeCommitted })
	m.perPeer("latency_seconds", "Parts of the time that its last commit took to be applied.", func(p *row, add emit) {
		if l := p.Latency; l != nil {
			add(l.Capture, "part", "capture")
			add(l.Link, "part", "link")
			add(l.Apply, "part", "apply")
		}
	})
	number("sent_changes_total", "Changes sent.", func(p *row) int64 { return p.Sent.Changes })
	number("sent_messages_total", "Messages that carried them.", func(p *row) int64 { return p.Sent.Messages })
	number("received_changes_total", "Changes applied.", func(p *row) int64 { return p.Received.Changes })
	number("received_messages_total", "Messages that carried them.", func(p *row) int64 { return p.Received.Messages })
	number("resends_total", "Times that this site started again for the peer.", func(p *row) int64 { return p.ResendCount })
	number("resend_requests_total", "Times that this site asked the peer to.", func(p *row) int64 { return p.RereceiveCount })
	timestamp("verified", "When its last verification ended.", func(p *row) *time.Time {
		if p.Verification == nil {
			return nil
		}
		return p.Verification.Finished
	})
}

func (m *metricsWriter) groups() {
	m.metric("group_consistent_timestamp_seconds", "When the peer logged the commit up to which all channels of the group are applied.")
	for _, g := range m.status.Groups {
		if g.CommonTime != nil {
			m.sample(unixSeconds(*g.CommonTime), "peer", g.Peer, "group", g.Name)
		}
	}
	m.metric("group_wait_seconds", "How long the group has waited for one of its channels.")
	for _, g := range m.status.Groups {
		m.sample(m.age(g.WaitingSince), "peer", g.Peer, "group", g.Name)
	}
}
