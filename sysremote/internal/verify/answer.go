package verify

import (
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// answer is a remote's part in a verification. It remembers nothing from one question to the next.
func answer(tx *site.Tx, question received, dangling *apply.DanglingCheck) error {
	if question.Kind == protocol.AskTarget {
		return answerForTarget(tx, question)
	}
	t := tableOf(tx.Plan, question.stream, question.Step)
	if t == nil {
		return logLast(tx, question.stream, question.Next(protocol.Changed))
	}
	switch question.Kind {
	case protocol.Check, protocol.Repair:
		return reportOnRows(tx, t, question, dangling)
	case protocol.Begin:
		if err := tx.Store.VerifyTasks.Drop(question.stream.Peer, question.Table, question.Run); err != nil {
			return err
		}
		for n, above := range question.Columns {
			here, err := describeColumn(tx.DB, t.view, t.view.Table.Position(above.ID))
			if err != nil {
				return err
			}
			question.Columns[n].Form, question.Columns[n].Type = protocol.ChooseComparison(above, here), ""
		}
	}
	return addTask(tx, 0, question.stream, question.Step)
}

// logLast logs the step that ends an answer.
func logLast(tx *site.Tx, stream store.Stream, answer *protocol.Step) error {
	answer.Last = true
	return logStep(tx, stream, answer)
}

// reportOnRows compares the rows in a question with this site's, after repairing them if it asks for that.
func reportOnRows(tx *site.Tx, t *table, question received, dangling *apply.DanglingCheck) error {
	report := question.Next(protocol.Report)
	report.Tries, report.AnswersRepair = question.Tries, question.Kind == protocol.Repair
	if err := t.prefetch(question.Rows); err != nil {
		return err
	}
	err := tx.InSession(question.stream.Peer, func(session *apply.Session) error {
		session.Dangling = dangling
		j, err := session.NewRowRepairer(t.view.Table, question.unseen, question.seen)
		if err == nil && report.AnswersRepair {
			report.Reason, err = t.repair(j, question.Rows)
		}
		if err != nil {
			return err
		}
		c, err := t.compare(j, question.Rows)
		report.Equal, report.Differing, report.Rows = c.equal, c.differing, c.busy
		return err
	})
	if err == nil && report.AnswersRepair {
		err = globalkey.Advance(tx)
	}
	if err != nil {
		return err
	}
	return logLast(tx, question.stream, report)
}

// finishAnswer ends a remote's task.
func finishAnswer(tx *site.Tx, k *task) error {
	t := tableOf(tx.Plan, k.Stream, k.step)
	switch {
	case k.failure != nil:
		answer := k.step.Next(protocol.Failed)
		answer.Reason = k.failure.Error()
		return giveUp(tx, k, answer)
	case t != nil && k.sums != nil:
		if k.step.Kind == protocol.Begin {
			k.sums.Coarsen()
		}
		answer := k.step.Next(protocol.Sums)
		answer.Ranges, answer.Bits, answer.Hashes = k.sums.Ranges, k.sums.Bits, k.sums.Sums
		return logLast(tx, k.Stream, answer)
	case t != nil && k.keys != nil:
		if complete, err := k.addTasksForKeys(tx, protocol.Report); err != nil || !complete {
			return err
		}
		last := k.step.Next(protocol.Report)
		last.Last = true
		return addTask(tx, 0, k.Stream, last)
	case t != nil && k.step.Kind == protocol.Report:
		report, err := k.withRowStates(tx, t)
		if err != nil {
			return err
		}
		return logStep(tx, k.Stream, report)
	}
	return giveUp(tx, k, k.step.Next(protocol.Changed))
}

func giveUp(tx *site.Tx, k *task, answer *protocol.Step) error {
	if err := tx.Store.VerifyTasks.Drop(k.Peer, k.Table, k.Run); err != nil {
		return err
	}
	return logLast(tx, k.Stream, answer)
}
