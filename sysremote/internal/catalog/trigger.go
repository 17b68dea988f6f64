package catalog

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A Trigger is one of the application's, on a table.
type Trigger struct {
	// Table is set only in a peer's list.
	Table change.TableID `json:"table,omitempty"`
	Name  string         `json:"name"`
	// Action is a digest of when it fires and what it calls, by which a copy is known under another name. It may be empty.
	Action string `json:"action,omitempty"`
	// OnApply is set if the application has asked that it fire on replicated writes, and OnlyOnApply if on no others.
	OnApply     bool `json:"on_apply,omitempty"`
	OnlyOnApply bool `json:"only_on_apply,omitempty"`
}

func (g Trigger) is(other Trigger) bool {
	return SameName(g.Name, other.Name) || g.Action != "" && g.Action == other.Action
}

// NoteSuperseded takes the triggers that a table has gained since it was otherwise for the successors of those that it has lost.
// A remote that has not heard of that yet still runs the old ones, and their work must not be done a second time.
func (t *Table) NoteSuperseded(was *Table) {
	var lost []string
	for _, g := range was.Triggers {
		if g.Action != "" && !slices.ContainsFunc(t.Triggers, g.is) {
			lost = append(append(lost, g.Action), was.Superseded[g.Name]...)
		}
	}
	t.Superseded = nil
	for _, g := range t.Triggers {
		former := lost
		if at := slices.IndexFunc(was.Triggers, g.is); at >= 0 {
			former = was.Superseded[was.Triggers[at].Name]
		}
		if len(former) > 0 && t.Superseded == nil {
			t.Superseded = map[string][]string{}
		}
		if len(former) > 0 {
			t.Superseded[g.Name] = slices.Compact(slices.Sorted(slices.Values(former)))
		}
	}
}

// TriggersToRun returns the names of a table's triggers that have not run on a remote's changes, since it has no copy of them.
func TriggersToRun(t *Table, remote *Peer) (names []string) {
	for _, g := range t.Triggers {
		isCopy := func(theirs Trigger) bool {
			inTable := theirs.Table == t.ID || theirs.Table == t.Was
			return inTable && (g.is(theirs) || slices.Contains(t.Superseded[g.Name], theirs.Action))
		}
		if remote.TellsTriggers && !g.OnlyOnApply && !slices.ContainsFunc(remote.Triggers, isCopy) {
			names = append(names, g.Name)
		}
	}
	return names
}

// TriggersToTell returns a remote's triggers on its inherited tables, and records that the consolidated site is told of them.
// It returns nil if that knows them already, or if there are no such tables yet.
func TriggersToTell(c *Catalog) *[]Trigger {
	parent, triggers := c.Parent(), []Trigger{}
	if parent == nil || !slices.ContainsFunc(c.Tables, func(t *Table) bool { return t.Inherited }) {
		return nil
	}
	for _, t := range c.Tables {
		for _, g := range t.Triggers {
			if g.Table = t.ID; t.Inherited && t.Unfit != Gone && !g.OnlyOnApply {
				triggers = append(triggers, g)
			}
		}
	}
	if parent.TellsTriggers && slices.Equal(triggers, parent.Triggers) {
		return nil
	}
	parent.Triggers, parent.TellsTriggers = triggers, true
	return &triggers
}

// TriggerNames returns those of a table's triggers.
func TriggerNames(t *Table) (names []string) {
	for _, g := range t.Triggers {
		names = append(names, g.Name)
	}
	return names
}

// FiresOnApply reports whether the database fires one of a table's triggers on replicated writes by itself.
func FiresOnApply(t *Table) bool {
	return slices.ContainsFunc(t.Triggers, func(g Trigger) bool { return g.OnApply })
}

// MayRunTriggers reports whether a replicated write may fire a trigger at this site.
func MayRunTriggers(c *Catalog) bool {
	hasRemotes := servesRemotes(c)
	return slices.ContainsFunc(c.Tables, func(t *Table) bool { return t.Captured && (hasRemotes && len(t.Triggers) > 0 || FiresOnApply(t)) })
}
