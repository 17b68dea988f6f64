package ddl

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// portableDefault returns none if the column's default does not translate.
func portableDefault(db session, a attribute) (portable.Default, error) {
	codec := values.For(a.Type)
	switch value := withoutCasts(Dialect().Scan(a.defaultSQL())); {
	case isConstant(value):
		// The server spells the value as a row would hold it. A default may be one that its own column refuses.
		var text string
		why, err := db.tryFunc(func() (err error) {
			text, err = db.constantText(db.constantSQL(a), a.Type)
			return err
		})
		if err != nil || why != nil {
			return portable.Default{}, err
		}
		return portable.Constant(codec.FromText([]byte(text))), nil
	case isRandomUUID(value):
		return portable.Default{Made: portable.UUID}, nil
	}
	return clockDefault(db, Dialect().Scan(a.defaultSQL()), codec)
}

// constantText returns a constant as a value of a type. A cast between times goes by the database's own time zone.
func (db session) constantText(sql, typeName string) (string, error) {
	query := "SELECT format('%s', (" + sql + ")::" + typeName + ")"
	if !strings.Contains(query, "time") {
		return db.queryText(query)
	}
	if err := db.exec("SET LOCAL TimeZone TO DEFAULT"); err != nil {
		return "", err
	}
	local, err := db.queryText(query)
	if err == nil {
		err = db.exec("SET LOCAL TimeZone TO 'UTC'")
	}
	if err != nil {
		return "", err
	}
	return db.queryText("SELECT format('%s', $1::text::"+typeName+")", local)
}

// withoutCasts strips the outer parentheses and the casts from an expression as the server writes it.
func withoutCasts(value sqltoken.Tokens) sqltoken.Tokens {
	endsType := func(t sqltoken.Token) bool {
		isPunctuation := t.Is("::", ".", ",", "(", ")", "[", "]")
		return t.Is("AND", "OR", "IS", "AT", "COLLATE") || !t.IsName() && t.Kind != sqltoken.Number && !isPunctuation
	}
	if cast := value.Index("::"); !slices.ContainsFunc(value[cast:], endsType) {
		value = value[:cast]
	}
	if inside, rest := value.Group(); value.At(0).Is("(") && len(rest) == 0 {
		return withoutCasts(inside)
	}
	return value
}

func isConstant(value sqltoken.Tokens) bool {
	if value.At(0).Is("-") {
		return len(value) == 2 && value[1].Kind == sqltoken.Number
	}
	first := value.At(0)
	return len(value) == 1 && (first.Kind == sqltoken.Number || first.Kind == sqltoken.String || first.Is("TRUE", "FALSE"))
}

func isRandomUUID(value sqltoken.Tokens) bool {
	if value.At(1).Is(".") {
		value = value[2:]
	}
	return len(value) == len("f()") && value.Calls("gen_random_uuid", "uuid_generate_v4", "uuidv4")
}
