package definition

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/spelling"
)

// Spell makes a definition say how the remote that has received it stores its values. They travel alike for all remotes.
func (def *Definition) Spell(here *catalog.Catalog) {
	for _, t := range def.Tables {
		if here.Spelling.IsDjango() {
			t.Spelling = here.Spelling
		}
		for i, c := range t.Columns {
			if _, isMoney := c.Meaning.MoneyDecimals(); isMoney && !here.Amounts {
				t.Columns[i].Meaning = ""
			}
		}
	}
	def.editPortable(here.Spelling, func(c *portable.Column, meaning catalog.Meaning) {
		if c.Django = string(meaning); meaning == catalog.Instant && here.Spelling.Zone() != "" {
			c.Default = inLocalTime(c.Default, here.Spelling)
		}
	})
}

// inLocalTime moves an instant's default to the zone of a spelling, which Django makes that of its process.
func inLocalTime(d portable.Default, here catalog.Spelling) portable.Default {
	switch v, constant := d.Value(); {
	case constant:
		// The engine spells the result. A value that has no local time then keeps its offset, and so its meaning.
		v, _ = spelling.Store(here, catalog.Instant, v)
		return portable.Constant(spelling.FromDjango(catalog.Instant, v))
	case d.Made == portable.Instant:
		return portable.Default{Clock: &portable.Clock{Local: true, Format: portable.InstantFormat}}
	case d.Clock != nil:
		d.Clock = new(*d.Clock)
		d.Clock.Local = true
	}
	return d
}

// unspell describes the columns of a site with that spelling by the text that travels, and not by what they store.
func (def *Definition) unspell(here catalog.Spelling) {
	def.editPortable(here, func(c *portable.Column, meaning catalog.Meaning) {
		if v, constant := c.Default.Value(); constant {
			c.Default = portable.Constant(spelling.Load(here, meaning, v))
		}
		c.Type = portable.Text
	})
}

// editPortable calls edit for each column that a spelling translates, in a copy of the portable schema.
func (def *Definition) editPortable(s catalog.Spelling, edit func(*portable.Column, catalog.Meaning)) {
	tables := slices.Clone(def.Dump.Portable.Tables)
	for i, described := range tables {
		t := (&catalog.Catalog{Tables: def.Tables}).Table(described.Name)
		tables[i].Columns = slices.Clone(described.Columns)
		for n, c := range described.Columns {
			if t != nil && t.Column(c.Name) >= 0 && s.Translates(t.Columns[t.Column(c.Name)].Meaning) {
				edit(&tables[i].Columns[n], t.Columns[t.Column(c.Name)].Meaning)
			}
		}
	}
	def.Dump.Portable.Tables = tables
}

// SpellingFor returns the Spelling and the Amounts of a remote's first definition.
func (b *Builder) SpellingFor(remote *catalog.Peer) (spelling catalog.Spelling, amounts bool) {
	c := b.plan.Catalog()
	return catalog.SpellingFor(c, remote), c.Amounts || b.db.Facts().Typed
}
