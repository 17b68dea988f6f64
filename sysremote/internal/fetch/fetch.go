// Package fetch gets from a peer the value that one of its edits starts from, when this site does not have that.
//
// The request and its answer are instructions on the main channel, so they are delivered like all else. A site that waits
// for a value reads ahead for them: the answer lies behind the edit, and the peer may be waiting for a value too.
package fetch

import (
	"encoding/json"
	"fmt"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// An answer is any number of values, and then an end that repeats the request.
const (
	requestStep = change.Fetch + "request "
	valueStep   = change.Fetch + "value "
	endStep     = change.Fetch + "end "
)

// A request is for the bases of all edits after an offset, since each further request would take a round trip.
// Epoch and Missing only tell it from earlier requests.
type request struct {
	Channel string         `json:"channel"`
	After   offsets.Offset `json:"after"`
	Epoch   int64          `json:"epoch,omitempty"`
	Missing []byte         `json:"missing"`
}

// Base asks for what a stream waits for, unless that was done before, and reports whether the answer has brought it.
func Base(tx *site.Tx, p *peers.State, missing *backlog.MissingError) (fetched bool, err error) {
	st := p.Stream(missing.Channel)
	encoded, _ := json.Marshal(request{st.Channel, st.LogReceived.Offset, recovery.Epoch(p), missing.Base[:]}) // Plain values always encode.
	asking := string(encoded)
	answered, err := tx.Store.Values.Noted(p.Main().Stream, store.Ended, delta.HashOf(asking))
	if err != nil {
		return false, err
	}
	err = backlog.EachInstruction(tx.ControlTx, p.Main(), func(op change.Op, blob string) error {
		if !op.Is(change.Fetch, blob) {
			return nil
		}
		answered = answered || blob == endStep+asking
		return answer(tx, p.Name, blob)
	})
	if err != nil {
		return false, err
	} else if !answered {
		return false, logOnce(tx, p.Name, store.Asked, asking, func(log *route.LogWriter) error { return add(log, requestStep, asking) })
	}
	// A base that is here already has not helped, so trying again would not either.
	if has, err := tx.Store.Values.Has(missing.Base); has || err != nil {
		return false, err
	}
	if err := keepValues(tx, p); err != nil {
		return false, err
	}
	if fetched, err = tx.Store.Values.Has(missing.Base); !fetched && err == nil {
		st.Cause = fmt.Sprintf("its change after offset %d edits a large value that neither site has", st.LogReceived.Offset)
		st.Remedy, st.Wait = peers.ExtractAgain(tx.Catalog(), p.Peer), store.Wait{}
	}
	return fetched, err
}

// keepValues stores the values of the answers that wait on the main channel.
func keepValues(tx *site.Tx, p *peers.State) error {
	return backlog.EachInstruction(tx.ControlTx, p.Main(), func(op change.Op, blob string) error {
		if !op.Is(valueStep, blob) {
			return nil
		}
		return keep(tx, p.Name, store.TheirBase, blob[len(valueStep):])
	})
}

// keep stores a value of an answer, or notes its end. That lasts until our log is pruned to its present end.
// The log has the request, whose confirmation frees nothing before all that came before the answer is applied.
func keep(tx *site.Tx, peer string, purpose store.Purpose, content string) error {
	last, err := tx.Store.Log.Last(store.MainStream(peer))
	if err != nil || last.Block == 0 {
		return err
	}
	use := store.Use{Hash: delta.HashOf(content), Purpose: purpose, Peers: []string{peer}, Channel: catalog.MainChannel}
	if use.Offset = last.Mark.Offset; purpose == store.Ended {
		return tx.Store.Values.Note(use)
	}
	return tx.Store.Values.Keep(use, content)
}

// HandleStep carries out a step that the main channel has come to, and reports whether it ends an answer.
// An answer is kept, since the edit that waits for it may be on another channel.
func HandleStep(tx *site.Tx, peer, blob string) (ended bool, err error) {
	if content, isValue := strings.CutPrefix(blob, valueStep); isValue {
		return false, keep(tx, peer, store.TheirBase, content)
	} else if asking, isEnd := strings.CutPrefix(blob, endStep); isEnd {
		return true, keep(tx, peer, store.Ended, asking)
	}
	return false, answer(tx, peer, blob)
}

// answer meets a request, unless that was done when it was read ahead. It passes over any other step.
func answer(tx *site.Tx, peer, blob string) error {
	asking, isRequest := strings.CutPrefix(blob, requestStep)
	if !isRequest {
		return nil
	}
	var r request
	if err := json.Unmarshal([]byte(asking), &r); err != nil {
		return message.ErrDamaged
	}
	return logOnce(tx, peer, store.Answered, asking, func(log *route.LogWriter) error {
		err := tx.Store.Values.EachBase(store.Stream{Peer: peer, Channel: r.Channel}, r.After, func(content string) error {
			return add(log, valueStep, content)
		})
		if err != nil {
			return err
		}
		return add(log, endStep, asking)
	})
}

// logOnce logs the steps for a request, unless the log still has them.
func logOnce(tx *site.Tx, peer string, purpose store.Purpose, asking string, steps func(*route.LogWriter) error) error {
	use := store.Use{Hash: delta.HashOf(asking), Purpose: purpose, Peers: []string{peer}, Channel: catalog.MainChannel}
	if done, err := tx.Store.Values.Noted(store.MainStream(peer), purpose, use.Hash); done || err != nil {
		return err
	}
	return tx.Log(peer, func(log *route.LogWriter) error {
		if err := steps(log); err != nil {
			return err
		}
		use.Offset = log.LastCommit()
		return tx.Store.Values.Note(use)
	})
}

func add(log *route.LogWriter, step, content string) error {
	return log.AddInstruction(catalog.MainChannel, change.Compare, append([]byte(step), content...))
}
