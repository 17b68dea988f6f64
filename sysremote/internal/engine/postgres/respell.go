package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/spelling"
)

func (r *rows) StandsFor(column int, given, stored change.Value) (bool, error) {
	codec := r.codecs[column]
	if given.Kind() <= change.Null || stored.Kind() <= change.Null ||
		given.Kind() == stored.Kind() && slices.Contains(plainTypes, codec.Cast()) {
		return false, nil
	}
	// A site that counts microseconds cannot tell 26 hours from a day and two hours.
	if length, known := spelling.Microseconds(given); known && codec.Meaning() == catalog.Interval {
		other, known := spelling.Microseconds(stored)
		return known && length == other, nil
	}
	form, err := storedForm(r, column, given)
	return err == nil && form == stored, ignoreConstraintError(err)
}
