package ddl

import (
	"regexp"

	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

var moneyConstant = regexp.MustCompile(`'(-?\$[\d,]+\.\d\d)'::money`)

// stateAmounts writes the money in defaults and checks as amounts. The server writes its digits as if two were decimals.
func (l relationList) stateAmounts(decimals int) {
	restate := func(sql *string) {
		*sql = moneyConstant.ReplaceAllStringFunc(*sql, func(constant string) string {
			return "(" + values.MoneyAmount(moneyConstant.FindStringSubmatch(constant)[1], decimals) + ")::money"
		})
	}
	for _, r := range l {
		for i := range r.Columns {
			if a := &r.Columns[i]; a.Generated == "" {
				restate(&a.Expression)
				restate(&a.DomainDefault)
			}
		}
		for i := range r.Constraints {
			if c := &r.Constraints[i]; c.Kind == "c" {
				restate(&c.SQL)
			}
		}
	}
}
