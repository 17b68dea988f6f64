package cli

import (
	"errors"
	"strings"

	"example.org/dbremote/sysremote"
)

// remedies word each refusal in terms of the commands' flags.
var remedies = map[sysremote.Refusal]string{
	sysremote.NotASite:           "make it one with dbremote init, or name the right database with -c",
	sysremote.NothingToUninstall: "name the right database with -c",
	sysremote.WouldLoseData:      "give --force to go on all the same",
	sysremote.NeedsNewDatabase:   "name a new database with -c",
	sysremote.AlreadyThisRemote:  "add --replace and --existing to extract it anew",
	sysremote.AlreadyExtracted:   "add --replace to do it again, which cuts off its present database",
	sysremote.AlreadyInvited:     "add --replace to do it again, which withdraws that invitation",
	sysremote.AddressTaken:       "give another with --address",
	sysremote.RowsInCopy:         "add --existing replace to delete them, or --existing keep to send them up",
	sysremote.RowsInTarget:       "add --existing replace to delete them, or --existing keep to leave them there",
	sysremote.RowsAtJoin:         "name a new database with -c, or add --existing keep to send them up",
}

// errorText returns an error's words, with the remedy for a Go program replaced by the one for the command line.
func errorText(err error) string {
	refused, ok := errors.AsType[*sysremote.RefusedError](err)
	if !ok || remedies[refused.Kind] == "" {
		return err.Error()
	}
	return strings.Replace(err.Error(), refused.Error(), refused.WithRemedy(remedies[refused.Kind]), 1)
}
