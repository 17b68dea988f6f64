// Package sqltoken cuts SQL into tokens, for every part of the program that reads SQL.
// A token is a slice of the source, so nothing is respelt by being read.
package sqltoken

// A Dialect says which forms an SQL has beyond 'strings', "names", x'blobs', -- comments and /* comments */.
// Each engine supplies its own.
type Dialect struct {
	// BracketNames reads [a b] as a name, and Subscripts reads the brackets of tags[1] as symbols.
	// With both, a bracket opens a subscript only where it follows a value.
	BracketNames, Subscripts bool
	// BacktickNames reads `a b` as a name.
	BacktickNames bool
	// DollarQuotes reads $$text$$ and $tag$text$tag$ as strings.
	DollarQuotes bool
	// EscapeStrings reads E'it\'s' as a string, in which a backslash protects the next character.
	EscapeStrings bool
	// UnicodeEscapes reads U&'\0061' as a string and U&"\0061" as a name, each with its UESCAPE clause.
	UnicodeEscapes bool
	// ContinuedStrings reads two strings as one if only a line break, spaces and -- comments part them.
	ContinuedStrings bool
	// NestedComments needs a */ for each /* inside a comment, and FlatComments ends one at the first */.
	// With both, comments nest until one would never end that way.
	NestedComments, FlatComments bool
	// SlashComments reads // as the start of a comment, like --.
	SlashComments bool
	// ReturnEndsComment ends a -- comment at a carriage return, and not only at a line feed.
	ReturnEndsComment bool
	// InvisibleSpaces reads no-break spaces, zero-width spaces and Ctrl-Z as spaces, and not as parts of a name.
	InvisibleSpaces bool
	// DigitsStartNames reads 7up, and 7 too, as a word. There are then no numbers.
	DigitsStartNames bool
	// ParameterSigns are the characters that start a parameter, as in $1 or @name. A ? is one even by itself.
	ParameterSigns string
	// ColonParameters reads :name and :"quoted name" as parameters.
	ColonParameters bool
}

// Mixed returns the dialect for SQL that is meant for a remote whose engine is not known. It has every engine's quotes.
func Mixed() Dialect {
	return Dialect{
		BracketNames: true, Subscripts: true, BacktickNames: true,
		DollarQuotes: true, EscapeStrings: true, UnicodeEscapes: true, ContinuedStrings: true,
		NestedComments: true, FlatComments: true, ReturnEndsComment: true, ParameterSigns: "$",
	}
}

// WithColonParameters returns the dialect of an expression in which the program fills in each :name.
func (d Dialect) WithColonParameters() Dialect {
	d.ColonParameters = true
	return d
}
