package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/dbremote/sysremote"
)

const defaultHookTimeout = 15 * time.Second

// Hooks are programs, each with its arguments, that an agent runs with no shell. Each reads one JSON
// object from its standard input. One that fails or hangs is logged as a warning, and stops nothing.
type Hooks struct {
	// Applied is run for each peer whose changes a pass has applied, and reads "site", "peer" and "tables".
	Applied []string
	// Problem is run once for each new problem, and reads "site", "peer", "kind", "cause", "remedy" and "reported_by".
	Problem []string
	// Timeout is how long one may run before it is killed. Zero means 15 seconds.
	Timeout time.Duration
}

type appliedEvent struct {
	Site   string   `json:"site"`
	Peer   string   `json:"peer"`
	Tables []string `json:"tables"`
}

type problemEvent struct {
	Site       string          `json:"site"`
	Peer       string          `json:"peer"`
	Kind       sysremote.State `json:"kind"`
	Cause      string          `json:"cause"`
	Remedy     string          `json:"remedy"`
	ReportedBy string          `json:"reported_by"`
}

// A hookRunner collects what was applied, and runs the hooks. Applying never waits for one.
type hookRunner struct {
	agent *Agent
	mu    sync.Mutex
	// applied holds the tables of each peer that the hook has not heard of.
	applied map[string][]string
}

func (h *hookRunner) noteApplied(peer string, tables []string) {
	if len(h.agent.options.Hooks.Applied) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.applied == nil {
		h.applied = map[string][]string{}
	}
	h.applied[peer] = slices.Compact(slices.Sorted(slices.Values(append(h.applied[peer], tables...))))
}

// serve runs the hooks after each signal, until ctx ends.
func (h *hookRunner) serve(ctx context.Context, due <-chan struct{}) {
	for {
		select {
		case <-due:
			h.runDue(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// runDue runs each hook for what is new. One that has hung is not started again in this call, lest a thousand peers each wait for it.
func (h *hookRunner) runDue(ctx context.Context) {
	hooks, logger := h.agent.options.Hooks, h.agent.options.Logger
	h.mu.Lock()
	applied := h.applied
	h.applied = nil
	h.mu.Unlock()
	if len(applied)+len(hooks.Problem) == 0 || ctx.Err() != nil {
		return
	}
	topology, err := h.agent.site.Topology()
	for i, peer := range slices.Sorted(maps.Keys(applied)) {
		event, _ := json.Marshal(appliedEvent{Site: topology.Name, Peer: peer, Tables: applied[peer]}) // Plain values always encode.
		if ended := h.run(ctx, "applied", hooks.Applied, event); !ended && i+1 < len(applied) {
			logger.Warn(fmt.Sprintf("So the applied hook is not run for the other peers (%d of them).", len(applied)-i-1))
			break
		}
	}
	if err == nil && len(hooks.Problem) > 0 {
		err = h.agent.site.NewProblems(ctx, func(p sysremote.Problem) bool {
			event, _ := json.Marshal(problemEvent{Site: topology.Name, Peer: p.Peer, Kind: p.Kind, Cause: p.Cause, Remedy: p.Remedy, ReportedBy: p.Site})
			return h.run(ctx, "problem", hooks.Problem, event)
		})
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, sysremote.ErrTaken) {
		logger.Warn(fmt.Sprintf("The problem hook has to wait for a later run: %v.", err))
	}
}

// run reports whether the program has ended by itself.
func (h *hookRunner) run(ctx context.Context, name string, command []string, event []byte) (ended bool) {
	timeout := cmp.Or(h.agent.options.Hooks.Timeout, defaultHookTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var output lastOutput
	program := exec.CommandContext(limited, command[0], command[1:]...)
	program.Stdin, program.Stdout, program.Stderr = bytes.NewReader(append(event, '\n')), &output, &output
	program.WaitDelay = time.Second // What it has left running in the background is not waited for.
	killWithChildren(program)
	// Its arguments are not shown, since they may hold a token.
	hook := fmt.Sprintf("The %s hook %s", name, command[0])
	switch err := program.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay), ctx.Err() != nil:
	case limited.Err() != nil:
		h.agent.options.Logger.Warn(fmt.Sprintf("%s has not ended within %v, and was killed.", hook, timeout), "hook", name)
		return false
	default:
		h.agent.options.Logger.Warn(fmt.Sprintf("%s has failed: %v%s.", hook, err, output.quoted()), "hook", name)
	}
	return ctx.Err() == nil
}

// lastOutput keeps the end of what a program prints.
type lastOutput []byte

func (o *lastOutput) Write(p []byte) (int, error) {
	const kept = 300
	*o = append(*o, p[max(len(p)-kept, 0):]...)
	*o = (*o)[max(len(*o)-kept, 0):]
	return len(p), nil
}

func (o *lastOutput) quoted() string {
	text := strings.TrimSpace(string(*o))
	if text == "" {
		return ""
	}
	return fmt.Sprintf(", after printing %q", text[strings.LastIndexByte(text, '\n')+1:])
}
