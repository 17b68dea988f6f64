package standby

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Unfit says why a standby could not be promoted as it is, or returns "". It is better to learn that while the top is still there.
func Unfit(tx *site.ControlTx) (why string, err error) {
	briefing, err := readBriefing(tx)
	if briefing == nil {
		return "", err
	}
	translated := briefing.Engine != tx.DB.Schema().Engine()
	next, unfit := catalog.Promoted(tx.Catalog(), briefing.Catalog, translated)
	if unfit == nil && translated {
		unfit = checkStatements(tx, next)
	}
	if unfit == nil {
		return "", nil
	}
	return unfit.Error(), nil
}

func readBriefing(tx *site.ControlTx) (*store.Briefing, error) {
	if tx.Catalog().Parent() == nil {
		return nil, nil
	}
	return tx.Store.Briefings.Get()
}

// checkStatements finds the filters and rules that are written in the SQL of another engine.
func checkStatements(tx *site.ControlTx, next *catalog.Catalog) error {
	if obstacle := schema.CheckPublications(tx, next); obstacle != nil {
		return fmt.Errorf("this database cannot follow the statements (%s)", obstacle.Cause)
	}
	for _, r := range next.Rules {
		if t := next.TableByID(r.Table); r.Method == catalog.ByExpression && t.Unfit == "" {
			if _, err := tx.DB.Rows(t).Resolver(r.Expression); err != nil {
				return fmt.Errorf("this database cannot work out RESOLVE UPDATE ON %s BY %q (%w)", t.Name, r.Expression, err)
			}
		}
	}
	return nil
}
