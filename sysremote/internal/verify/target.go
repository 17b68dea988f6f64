package verify

import (
	"encoding/json"
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// Only the remote can work out what a target should hold, so no checksum of the source helps. It is sent the
// source's rows in a sweep that only compares, and then asked what that has found. A repair is an ordinary sweep.

// askOfTarget logs a comparison, after a repair if that is set.
func (a *asker) askOfTarget(repair bool) error {
	sweeps := []change.Flags{change.Comparing}
	if repair {
		sweeps = []change.Flags{change.Answer, change.Comparing}
	}
	for _, flags := range sweeps {
		if err := a.tx.Log(a.state.Peer, func(log *route.LogWriter) error { return log.ToOrigin().Synchronize(a.state.Table, flags) }); err != nil {
			return err
		}
	}
	return a.ask(&protocol.Step{Kind: protocol.AskTarget, Run: a.state.Run, Table: a.state.Table, AnswersRepair: repair})
}

func answerForTarget(tx *site.Tx, question received) error {
	found, err := target.TakeComparison(tx.Store, question.Table)
	if err != nil {
		return err
	} else if found == nil {
		return logLast(tx, question.stream, question.Next(protocol.Changed))
	}
	found.Problem = health.Sentence(found.Problem)
	encoded, err := json.Marshal(found)
	if err != nil {
		return err
	}
	answer := question.Next(protocol.TargetReport)
	answer.AnswersRepair, answer.Findings = question.AnswersRepair, string(encoded)
	return logLast(tx, question.stream, answer)
}

func (a *asker) takeTargetReport(report *protocol.Step) error {
	var found target.Comparison
	if json.Unmarshal([]byte(report.Findings), &found) != nil || found.Differing < 0 {
		return a.fail("its answer was malformed")
	} else if found.Problem != "" {
		return a.fail("its target does not work: " + quoteRemote(found.Problem))
	}
	shown := func(texts []string) (clean []string) {
		for _, text := range texts[:min(len(texts), shownKeys)] {
			clean = append(clean, fmt.Sprintf("%.*s", 2*keyLength, health.Sentence(text)))
		}
		return clean
	}
	state := a.state
	if report.AnswersRepair {
		state.Repaired = max(state.Found.Rows-found.Differing, 0)
	}
	state.Rows, state.Varying, state.Found = found.Rows, shown(found.Unread), store.Difference{Rows: found.Differing, Keys: shown(found.Keys)}
	switch {
	case found.Differing > 0 && report.AnswersRepair:
		state.Found.Refusal = "the exceptions there may say why"
	case found.Differing > 0 && state.Repair:
		return a.askOfTarget(true)
	}
	return nil
}
