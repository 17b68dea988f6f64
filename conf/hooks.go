package conf

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Hooks are the programs that an agent runs, each with its arguments.
type Hooks struct {
	// Applied is run after changes were applied, and Problem for each new problem.
	Applied, Problem []string
	// Timeout is how long one may run.
	Timeout time.Duration
}

func readHooks(value any, base string) (hooks Hooks, err error) {
	values, ok := value.(section)
	if !ok && value != nil {
		return hooks, errors.New("it must have the keys applied or problem, as in {problem: [program, argument]}")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch key {
		case "applied":
			hooks.Applied, err = readCommand(values[key], base)
		case "problem":
			hooks.Problem, err = readCommand(values[key], base)
		case "timeout":
			var text string
			if text, err = scalarText(values[key]); err == nil {
				err = duration(&hooks.Timeout, time.Second)(text)
			}
		default:
			return hooks, fmt.Errorf("unknown key %.40q: the keys are applied, problem and timeout", key)
		}
		if err != nil {
			return hooks, fmt.Errorf("%s: %w", key, err)
		}
	}
	return hooks, nil
}

// readCommand looks for a program that has a folder in its name from base, and leaves any other to the PATH.
func readCommand(value any, base string) (command []string, err error) {
	list, ok := value.([]any)
	if !ok && value != nil {
		return nil, errors.New("no shell is used, so give a list: [program, argument]")
	}
	for i, item := range list {
		// YAML has made 1.1 of 1.10, so only text and whole numbers are taken.
		text, isText := item.(string)
		if number, _ := scalarText(item); !isText && (len(number) == 0 || strings.Trim(number, "-0123456789") != "") {
			return nil, fmt.Errorf("put its item %d in quotes", i+1)
		} else if !isText {
			text = number
		}
		command = append(command, text)
	}
	switch {
	case len(command) == 0:
	case command[0] == "":
		return nil, errors.New("its first item must name a program")
	case strings.ContainsAny(command[0], `/\`):
		command[0], err = filepath.Abs(resolvePath(command[0], base))
	}
	return command, err
}
