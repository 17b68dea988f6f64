// Package passthrough sends the SQL of a PASSTHROUGH statement down to remotes, and runs it there.
package passthrough

import (
	"encoding/json"
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/statement"
)

// A script is the content of a Pass instruction.
type script struct {
	Statements []string `json:"statements"`
	// Only is set if the consolidated site has not run it too.
	Only bool `json:"only,omitempty"`
}

// Send logs SQL for its remotes, and runs it here unless it is only for them. What it does here is replicated
// like any other write, so remotes that were not named come to agree too. It returns sentences for the person who gave it.
func Send(tx *site.Tx, given statement.Passthrough) (notes []string, err error) {
	s := script{Only: given.Only}
	for _, sql := range given.Statements {
		s.Statements = append(s.Statements, sql.Text)
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	for _, name := range given.Remotes {
		if !tx.Catalog().Peer(name).Extracted {
			notes = append(notes, fmt.Sprintf("The SQL is not passed to %s, which has not been extracted.", name))
		} else if err := peers.Instruct(tx, name, change.Pass, encoded); err != nil {
			return nil, err
		}
	}
	if given.Only {
		return notes, nil
	}
	if _, err := tx.DB.Schema().Run(s.Statements, true); err != nil {
		if failure, ok := errors.AsType[*engine.StatementError](err); ok {
			at := given.Statements[failure.Statement]
			err = fmt.Errorf("line %d, column %d: the database refuses this SQL, so nothing was changed or sent: %w", at.Line, at.Column, failure)
		}
		return nil, err
	}
	drift, err := schema.DetectDrift(tx.ControlTx)
	if err != nil {
		return nil, err
	} else if drift.Obstacle != nil {
		return nil, fmt.Errorf("nothing was changed or sent, since after this SQL %w", drift.Obstacle)
	}
	// A database's log shows what was written only once that is committed.
	for done := tx.DB.Facts().LogCapture; !done && err == nil; {
		done, err = tx.CatchUp()
	}
	return notes, err
}
