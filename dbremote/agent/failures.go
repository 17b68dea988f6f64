package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.org/dbremote/sysremote"
)

// The names under which the site keeps the failures of jobs. Those that are left out only read the database or lock it.
var recordedJobs = map[jobKind]string{
	applying: "in apply", receiving: "in link", planningSends: "out log", sending: "out link", sendingTo: "out peer",
}

// recordFailures has the site keep what is failing, for its status, and reports whether that has changed.
func (s *scheduler) recordFailures(ctx context.Context) (changed bool) {
	if s.failures.changed = false; s.locks.beside {
		return false // The record is that of the other agent, which would never clear this one's failure.
	}
	var failed []sysremote.FailedJob
	causes := map[string]bool{}
	for _, j := range s.failures.jobs() {
		err := s.failures.failing[j].err
		if errors.Is(err, sysremote.ErrBusy) || j.kind == readingTopology {
			return false // Nor could the failure be written.
		}
		if name := recordedJobs[j.kind]; name != "" && !causes[err.Error()] {
			causes[err.Error()] = true
			_, unconfigured := errors.AsType[missingLinkError](err)
			failed = append(failed, sysremote.FailedJob{
				Name: fmt.Sprint(s.locks.only, "/", s.onlyPeer(), " ", name, " ", j.name), Cause: err.Error(), Temporary: isTemporary(err), Certain: unconfigured,
			})
		}
	}
	if ctx.Err() != nil {
		return false
	}
	changed, err := s.agent.site.RecordRun(ctx, s.covers, failed)
	if err != nil {
		s.agent.options.Logger.Info(fmt.Sprintf("The outcome of the run cannot be recorded: %v.", err))
	}
	return changed && err == nil
}

// covers reports whether this agent would have met a job's failure, if that had not ended.
func (s *scheduler) covers(job string) bool {
	scope, name, _ := strings.Cut(job, " ")
	channel, peer, _ := strings.Cut(scope, "/")
	switch o := s.agent.options; {
	case o.Only != "" && s.onlyPeer() != peer, s.locks.only != "" && s.locks.only != channel:
		return false
	case strings.HasPrefix(name, "in "):
		return !o.NoReceive
	default:
		return !o.NoSend
	}
}

func (s *scheduler) onlyPeer() string { return strings.ToLower(s.agent.options.Only) }
