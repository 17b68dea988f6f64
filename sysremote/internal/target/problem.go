package target

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Problem is why a target takes no changes until a person acts.
type Problem struct{ Cause, Remedy string }

func (p *Problem) Error() string { return p.Cause + ". To mend it, " + p.Remedy }

var kindNouns = map[catalog.TargetKind]string{
	catalog.TargetTable: "target", catalog.TargetCCD: "CCD", catalog.TargetProcedure: "procedure",
}

// title names a target in a sentence. name is that of its table or procedure.
func title(def *catalog.TargetDefinition, name string) string {
	if name == def.Source.Name {
		return "the " + kindNouns[def.Target.Kind] + " " + name
	}
	return fmt.Sprintf("the %s %s for table %s", kindNouns[def.Target.Kind], name, def.Source.Name)
}

// cannotWork returns the Problem of a target that does not fit the remote's database.
func cannotWork(title, remedy, format string, args ...any) error {
	return &Problem{
		Cause:  title + " cannot work: " + fmt.Sprintf(format, args...),
		Remedy: remedy + ", or change the target with ALTER TARGET at the consolidated site",
	}
}

// refusalToProblem turns a refusal by the database into a Problem, and returns any other error as it is.
func refusalToProblem(title, remedy string, err error) error {
	if refusal := engine.AsConstraintError(err); refusal != nil {
		return cannotWork(title, remedy, "%s", refusal.Reason)
	}
	return err
}

// A Lookahead returns the newest definitions of targets in the messages that wait to be applied, if any has some.
// Without it, a broken target would stop the peer before the ALTER TARGET that corrects it was reached. It may be nil.
type Lookahead func() (defs []*catalog.TargetDefinition, found bool, err error)

// newest returns the definition that will replace def: nil if the target will be dropped, or def if none waits.
func (look Lookahead) newest(def *catalog.TargetDefinition) (*catalog.TargetDefinition, error) {
	if look == nil {
		return def, nil
	}
	defs, found, err := look()
	if i := slices.IndexFunc(defs, func(d *catalog.TargetDefinition) bool { return d.Source.ID == def.Source.ID }); i >= 0 {
		return defs[i], err
	} else if found {
		return nil, err
	}
	return def, err
}

// tolerate lets work go on past a Problem whose target is about to be altered or dropped: it returns
// the cause in place of the error. It returns any other error as it is.
func (look Lookahead) tolerate(err error, def *catalog.TargetDefinition) (cause string, _ error) {
	problem, ok := errors.AsType[*Problem](err)
	if !ok {
		return "", err
	}
	newest, lookErr := look.newest(def)
	if lookErr != nil || newest != nil && sameClauses(newest, def) {
		return "", cmp.Or(lookErr, err)
	}
	return problem.Cause, nil
}
