package postgres

import (
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

func (r *rows) Fill(set change.Row) (done bool, err error) {
	err = r.db.tx.inWrite(func() error {
		s, err := r.info()
		if err != nil {
			return err
		}
		d := params{layout: s.layout}
		others, err := d.run(r.db.main, "SELECT FROM "+s.only+" t WHERE "+differsFrom(s, &d, set)+" LIMIT 1")
		// Each of these takes a step of its own after every row.
		byRow := s.DeferrableUniques || s.replicaTriggers || len(s.unjudged) > 0 || s.setsIdentity(set) || r.db.tx.lookups.has(s)
		if done = len(others) == 0; err != nil || done || byRow {
			return err
		}
		if s, err = prepareWrite(r, false); err != nil {
			return err
		}
		d = params{layout: s.writing, inLocale: true}
		assignments := mapped(present(set), func(i int) string { return s.names[i] + " = " + d.value(i, set[i]) })
		_, err = d.run(r.db.main, "UPDATE "+s.only+" t SET "+commas(assignments)+" WHERE "+differsFrom(s, &d, set))
		done = true
		return err
	})
	return done && err == nil, ignoreConstraintError(err)
}

// differsFrom returns the condition that is true of the rows which lack one of the values present in set.
func differsFrom(s *tableInfo, d *params, set change.Row) string {
	return strings.Join(mapped(present(set), func(i int) string {
		if set[i].Kind() == change.Null {
			return "num_nonnulls(t." + s.names[i] + ") > 0"
		}
		return d.rowText("t."+s.names[i]) + " <> " + d.rowText(d.stored(i, set[i]))
	}), " OR ")
}
