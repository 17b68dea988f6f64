package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/dbremote/conf"
)

// A sqlRemoteFlag is a flag of SQL Remote's agent that the commands do not know by that name.
type sqlRemoteFlag struct {
	// becomes holds the flags that replace it. It is empty for a flag that is ignored.
	becomes []string
	// operand says what follows an ignored flag, and is ignored with it.
	operand operand
	// refusal says why ignoring the flag would mislead.
	refusal string
}

type operand int

const (
	noOperand operand = iota
	oneOperand
	optionalSize
)

const noEncryption = "messages are always encrypted, and an encrypted database file cannot be opened"

var sqlRemoteFlags = map[string]sqlRemoteFlag{
	"-rd": {becomes: []string{"--receive-delay"}},
	"-rp": {becomes: []string{"--receive-polls"}},
	"-sd": {becomes: []string{"--send-delay"}},
	"-ot": {becomes: []string{"--truncate-log", "--log"}},
	"-?":  {becomes: []string{"--help"}},

	"-dl": {}, "-k": {}, "-qc": {}, "-ux": {},
	"-g": {operand: oneOperand}, "-m": {operand: oneOperand}, "-ml": {operand: oneOperand}, "-os": {operand: oneOperand},
	"-ro": {operand: oneOperand}, "-rt": {operand: oneOperand}, "-ru": {operand: oneOperand}, "-wc": {operand: oneOperand},
	"-x": {operand: optionalSize},

	"-a":  {refusal: `what is received is always applied; use --dry-run or "dbremote inspect" to look first`},
	"-p":  {refusal: "a message is deleted once it is stored; copy the inbox to keep messages"},
	"-t":  {refusal: "what triggers write is always replicated, and they do not fire again where it is applied"},
	"-u":  {refusal: "sending cannot wait for a backup, so ignoring it would promise too much; run -s after each backup, and -r otherwise"},
	"-ud": {refusal: "the agent does not detach itself; run --continuous under a service manager"},
	"-ek": {refusal: noEncryption},
	"-ep": {refusal: noEncryption},
}

// translateSQLRemote turns a command line in SQL Remote's style into one that cobra reads.
// It leaves the values of flags alone, whatever they start with.
func translateSQLRemote(root *cobra.Command, args []string) ([]string, error) {
	flags := allFlags(root)
	args, translated := slices.Clone(args), []string{}
	for expansions := 0; len(args) > 0; {
		word := args[0]
		args = args[1:]
		name, value, joined := cutValue(word)
		theirs, isTheirs := sqlRemoteFlags[name]
		var err error
		switch {
		case word == "--":
			return slices.Concat(translated, []string{word}, args), nil
		case len(word) > 1 && word[0] == '@':
			if expansions++; expansions > maxOptionFiles {
				return nil, usagef("%s: option files name each other in a circle", word)
			}
			args, err = expandOptionFile(word[1:], args)
		case isTheirs:
			if joined {
				args = slices.Insert(args, 0, value)
			}
			args, err = theirs.replace(name, args)
		default:
			// To cobra, -continuous would be -c with a database called "ontinuous".
			if len(name) > 2 && name[0] == '-' && flags.Lookup(name[1:]) != nil {
				word = "-" + word
			}
			translated = append(translated, word)
			if takesValue(flags, word) && len(args) > 0 {
				translated, args = append(translated, args[0]), args[1:]
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return translated, nil
}

// cutValue takes apart -rd=5, and also -rd5.
func cutValue(word string) (name, value string, joined bool) {
	if i := strings.IndexAny(word, "=0123456789"); i >= 0 {
		return word[:i], strings.TrimPrefix(word[i:], "="), true
	}
	return word, "", false
}

// replace returns the words that take the place of the flag and of rest, which follows it.
func (f sqlRemoteFlag) replace(name string, rest []string) ([]string, error) {
	switch {
	case f.refusal != "":
		return nil, usagef("SQL Remote's %s is refused: %s", name, f.refusal)
	case f.operand == oneOperand && (len(rest) == 0 || strings.HasPrefix(rest[0], "-")):
		return nil, usagef("%s needs a value after it", name)
	case f.operand == oneOperand,
		f.operand == optionalSize && len(rest) > 0 && regexp.MustCompile(`^\d+[kKmMgG]?$`).MatchString(rest[0]):
		return rest[1:], nil
	}
	return slices.Concat(f.becomes, rest), nil
}

// allFlags gathers every command's flags, since the command is not known yet.
func allFlags(cmd *cobra.Command) *pflag.FlagSet {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.Bool("help", false, "")
	all.Bool("version", false, "")
	all.AddFlagSet(cmd.PersistentFlags())
	all.AddFlagSet(cmd.Flags())
	for _, sub := range cmd.Commands() {
		all.AddFlagSet(allFlags(sub))
	}
	return all
}

// takesValue reports whether the word after this one belongs to it.
func takesValue(flags *pflag.FlagSet, word string) bool {
	if name, ok := strings.CutPrefix(word, "--"); ok {
		flag := flags.Lookup(name)
		return flag != nil && flag.NoOptDefVal == ""
	}
	letters, ok := strings.CutPrefix(word, "-")
	for i := 0; ok && i < len(letters); i++ {
		if flag := flags.ShorthandLookup(letters[i : i+1]); flag == nil || flag.NoOptDefVal == "" {
			return flag != nil && i == len(letters)-1
		}
	}
	return false
}

// logDirectoryOrNothing accepts the folder of old transaction logs that ends many of
// SQL Remote's lines. Only those have a connection string: after a plain path, a
// folder is more likely meant as the link, and must not be ignored.
func (a *app) logDirectoryOrNothing(cmd *cobra.Command, args []string) error {
	connection, given := a.overrides["database"]
	if !given {
		connection = os.Getenv("SQLCONNECT")
	}
	if len(args) == 1 && conf.IsConnectionString(connection) {
		if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return nil
		}
	}
	return subcommandOrNothing(cmd, args)
}
