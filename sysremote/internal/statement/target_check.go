package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// checkTarget checks all that needs neither the remote's subscriptions nor its database.
func (ed targetEditor) checkTarget() error {
	if err := ed.checkKind(); err != nil {
		return err
	}
	if err := ed.checkKey(); err != nil {
		return err
	}
	return ed.checkNames()
}

// clauseOffset returns the offset of a clause, or of the statement if an earlier one gave the clause.
func (ed targetEditor) clauseOffset(clause string) int {
	if at, ok := ed.given[clause]; ok {
		return at
	}
	return ed.offset
}

// isAppendOnly reports whether the target only ever gains rows, and so never looks for one.
func isAppendOnly(t *catalog.Target) bool { return t.Kind == catalog.TargetCCD && !t.Condensed }

func (ed targetEditor) checkKind() error {
	t := ed.target
	for _, clause := range []string{"CONDENSED", "COMPLETE", "BEFORE IMAGE PREFIX"} {
		if at, ok := ed.given[clause]; ok && t.Kind != catalog.TargetCCD {
			return failf(at, "%s is only for a CCD: add TYPE CCD, or leave it out", clause)
		}
	}
	switch keyless := len(ed.source.Key) == 0; {
	case isAppendOnly(t) && t.Action != catalog.Force:
		return failf(ed.clauseOffset("CONFLICT ACTION"),
			"a CCD that is not CONDENSED only gains rows, and meets no conflict: add CONDENSED, or use CONFLICT ACTION FORCE")
	case keyless && t.Condensed:
		return failf(ed.clauseOffset("CONDENSED"),
			"table %s has no key to condense by: give it a primary key, or leave CONDENSED out", show(ed.source.Name))
	case keyless && t.Kind == catalog.TargetProcedure:
		return failf(ed.clauseOffset("TYPE"),
			"table %s has no key to tell a procedure which row changed: give it a primary key first", show(ed.source.Name))
	}
	return nil
}

func (ed targetEditor) checkKey() error {
	if isAppendOnly(ed.target) {
		return nil
	}
	var missing []string
	for _, i := range ed.source.Key {
		c := ed.source.Columns[i]
		if len(ed.target.Columns) == 0 && ed.expressionIndex(c.Name) >= 0 {
			return failf(ed.columnOffset(c.Name),
				"column %s is in the key of %s, by which the target finds its rows: let the expression fill another column",
				show(c.Name), show(ed.source.Name))
		}
		if !slices.ContainsFunc(ed.copiedColumns(), func(copied catalog.TargetColumn) bool { return copied.Source == c.ID }) {
			missing = append(missing, show(c.Name))
		}
	}
	if missing != nil {
		return failf(ed.clauseOffset("COLUMNS"), "COLUMNS must hold the whole key of %s, by which the target finds its rows: "+
			"add %s", show(ed.source.Name), joinWords(missing, "and"))
	}
	return nil
}

// copiedColumns returns the source's columns that the target stores, each with its name there.
// Without COLUMNS, an expression takes the place of the column that it is named after.
func (ed targetEditor) copiedColumns() (copies []catalog.TargetColumn) {
	for _, c := range ed.source.Columns {
		i := slices.IndexFunc(ed.target.Columns, func(listed catalog.TargetColumn) bool { return listed.Source == c.ID })
		switch {
		case i >= 0 && ed.target.Columns[i].Name != "":
			copies = append(copies, ed.target.Columns[i])
		case i >= 0, len(ed.target.Columns) == 0 && ed.expressionIndex(c.Name) < 0:
			copies = append(copies, catalog.TargetColumn{Source: c.ID, Name: c.Name})
		}
	}
	return copies
}

// columnOffset returns where the statement names a column of the target, or else where it starts.
func (ed targetEditor) columnOffset(name string) int {
	return max(ed.offset, ed.columnOffsets[catalog.Fold(name)])
}

// checkNames refuses two values for one column of the target.
func (ed targetEditor) checkNames() error {
	type filling struct{ column, from string }
	var fillings []filling
	for _, c := range ed.copiedColumns() {
		source := show(ed.source.Columns[ed.source.Position(c.Source)].Name)
		fillings = append(fillings, filling{c.Name, "column " + source})
		if ed.target.BeforePrefix != "" {
			fillings = append(fillings, filling{ed.target.BeforePrefix + c.Name, "the before image of " + source})
		}
	}
	for _, e := range ed.target.Expressions {
		fillings = append(fillings, filling{e.Name, "an EXPRESSION"})
	}
	if ed.target.Kind == catalog.TargetCCD {
		for _, column := range []string{"IBMSNAP_COMMITSEQ", "IBMSNAP_INTENTSEQ", "IBMSNAP_OPERATION", "IBMSNAP_LOGMARKER"} {
			fillings = append(fillings, filling{column, "the CCD's own record of the change"})
		}
	}
	filled := map[string]string{}
	for _, f := range fillings {
		if other, twice := filled[catalog.Fold(f.column)]; twice {
			return failf(ed.columnOffset(f.column),
				"the target's column %s would hold both %s and %s: give one of them another name, with AS in COLUMNS",
				show(f.column), other, f.from)
		}
		filled[catalog.Fold(f.column)] = f.from
	}
	return nil
}

type articlesByTable map[change.TableID][]catalog.Article

// checkTargets checks a remote's targets against its share, once the script has changed either.
func checkTargets(s *script, targets []*catalog.Target, share []catalog.Subscription) error {
	if targets == nil {
		return nil
	}
	articles := articlesByTable{}
	for _, sub := range share {
		for _, a := range s.catalog.Articles(s.catalog.Publication(sub.Publication)) {
			articles[a.Table] = append(articles[a.Table], a)
		}
	}
	for _, target := range targets {
		t := s.catalog.TableByID(target.Table)
		at, mapped := s.targetOffsets[target]
		if !mapped {
			at = s.lastChangeOffset(target.Remote)
		}
		if t == nil || articles[t.ID] == nil {
			if mapped {
				s.notef("The target for %s has no effect until %s subscribes to a publication that holds that table.",
					show(t.Name), target.Remote)
			}
			continue
		}
		if articles[t.ID][0].UploadOnly {
			return failf(at, "%s has %s UPLOAD ONLY, so its target would get no rows: drop the one or the other", target.Remote, show(t.Name))
		}
		if missing := unpublishedColumns(target, t, articles[t.ID]); missing != "" {
			return failf(at, "the target for %s at %s uses %s, which no subscription gives it: "+
				"publish what it uses, or leave that out of the target",
				show(t.Name), target.Remote, missing)
		}
		if other := tableStoredUnderName(s, target, targets, articles); other != nil {
			return failf(at, "%s would store both %s and %s in its table %s: give one of them a target with another NAME",
				target.Remote, show(t.Name), show(other.Name), show(target.Name))
		}
	}
	return nil
}

// unpublishedColumns names the columns that the target uses and no article has, or returns "".
func unpublishedColumns(target *catalog.Target, t *catalog.Table, articles []catalog.Article) string {
	used := mapSlice(target.Columns, func(c catalog.TargetColumn) change.ColumnID { return c.Source })
	for _, e := range target.Expressions {
		used = append(used, mapSlice(e.Parts, func(p catalog.ExpressionPart) change.ColumnID { return p.Column })...)
	}
	var missing []string
	for _, c := range t.Columns {
		isPublished := slices.ContainsFunc(articles, func(a catalog.Article) bool { return publishes(a, c.ID) })
		if slices.Contains(used, c.ID) && !isPublished {
			missing = append(missing, show(c.Name))
		}
	}
	return joinWords(missing, "and")
}

// tableStoredUnderName returns another table of the share that the remote stores under the target's NAME, or nil.
// Several tables may well call one procedure.
func tableStoredUnderName(s *script, target *catalog.Target, targets []*catalog.Target, share articlesByTable) *catalog.Table {
	if target.Name == "" || target.Kind == catalog.TargetProcedure {
		return nil
	}
	names := map[change.TableID]string{}
	for _, other := range targets {
		if other.Name != "" {
			names[other.Table] = other.Name
		}
	}
	for _, t := range s.catalog.Tables {
		stored := t.Name
		if other, ok := names[t.ID]; ok {
			stored = other
		}
		if t.ID != target.Table && share[t.ID] != nil && catalog.SameName(stored, target.Name) {
			return t
		}
	}
	return nil
}
