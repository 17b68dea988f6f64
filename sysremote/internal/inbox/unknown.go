package inbox

import (
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
)

// unknownSender returns the sender of a refused message, if that is to be noted as a remote which a restore may have made this site forget.
func unknownSender(tx *site.ControlTx, data []byte) (string, error) {
	e, _ := Inspect(data) // One that is unreadable has no recipient.
	if e.Recipient != tx.Catalog().Site {
		return "", nil
	}
	if isNew, err := recovery.IsNewlyUnknown(tx, e.Sender); !isNew {
		return "", err
	}
	return e.Sender, nil
}

func noteUnknown(tx *site.ControlTx, data []byte) error {
	sender, err := unknownSender(tx, data)
	if sender == "" {
		return err
	}
	return recovery.NoteUnknown(tx, sender)
}
