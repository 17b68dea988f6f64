package ddl

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// constantSQL returns a constant default as this session must spell it, whose money always has two decimals.
func (db session) constantSQL(a attribute) string {
	sql := a.defaultSQL()
	if a.Type != "money" || db.moneyDecimals == values.UsualMoneyDecimals || strings.Contains(sql, "$") {
		return sql
	}
	return fmt.Sprintf("(%s)::numeric * 1e%d", strings.TrimSuffix(sql, "::money"), db.moneyDecimals-values.UsualMoneyDecimals)
}

// checkMoney refuses a schema whose money would be worth something else here, in its rows, defaults and checks alike.
func (db session) checkMoney(dump engine.SchemaDump) error {
	if dump.MoneyDecimals == nil || *dump.MoneyDecimals == db.moneyDecimals {
		return nil
	}
	return fmt.Errorf("money has %d decimals at the consolidated site and %d here, so every amount would change: "+
		"give this database the same locale with ALTER DATABASE ... SET lc_monetary", *dump.MoneyDecimals, db.moneyDecimals)
}
