package postgres

import (
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// forms holds the form of each type, by its name without modifiers.
var forms = map[string]engine.Form{
	values.AnyType: engine.AsGiven, "bytea": engine.AsBlob, "boolean": engine.AsBoolean, "uuid": engine.AsUUID, "jsonb": engine.AsJSON,
	"text": engine.AsText, "character varying": engine.AsText, "name": engine.AsText, "json": engine.AsText, "bpchar": engine.AsPadded,
	"smallint": engine.AsNumber, "integer": engine.AsNumber, "bigint": engine.AsNumber, "oid": engine.AsNumber,
	"numeric": engine.AsNumber, "real": engine.AsSingle, "double precision": engine.AsDouble,
	"date": engine.AsTime, "time without time zone": engine.AsTime,
	"timestamp without time zone": engine.AsTime, "timestamp with time zone": engine.AsTime,
}

func (r *rows) Form(column int) (engine.Form, error) {
	if form, known := forms[r.codecs[column].Cast()]; known {
		return form, nil
	}
	return engine.AsUnknown, nil
}
