package postgres

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// markMoney gives each money column its number of decimals, if that is not the usual one.
func (in inspector) markMoney(tables []*catalog.Table) error {
	decimals := in.on.locale.moneyDecimals
	if decimals == values.UsualMoneyDecimals {
		return nil
	}
	mark := func(c *catalog.Column) {
		c.Type = values.InLocale(c.Type, decimals)
		c.Meaning = values.For(c.Type).Meaning()
	}
	for _, t := range tables {
		holders, err := in.holders(t.Columns, "money")
		if err != nil {
			return err
		}
		for i := range t.Computations {
			mark(&t.Computations[i].Column)
		}
		for _, i := range holders {
			c := &t.Columns[i]
			if c.Type != "money" {
				refuse(t, "its column "+c.Name+" has money within an array or another type, which is replicated only where "+
					"lc_monetary has two decimals; use numeric there")
			}
			mark(c)
		}
	}
	return nil
}

// moneyDecimalsOf returns nil if the tables hold no money.
func (in inspector) moneyDecimalsOf(tables []*catalog.Table) (*int, error) {
	var columns []catalog.Column
	for _, t := range tables {
		columns = append(columns, t.Columns...)
	}
	holders, err := in.holders(columns, "money")
	if len(holders) == 0 {
		return nil, err
	}
	return new(in.on.locale.moneyDecimals), nil
}
