package cli

import (
	"regexp"
	"strconv"
	"strings"
)

// passwordMask blanks out the passwords that a command line holds. An error quotes
// the argument that is wrong, and that may be a URL or a connection string in the
// wrong place, as when -c was forgotten.
func passwordMask(args []string) *strings.Replacer {
	// Each has three groups: the password, and what stands on either side of it.
	// All three are replaced together, or a password such as "sql" would be masked wherever that word occurs.
	patterns := []*regexp.Regexp{
		regexp.MustCompile(`:/+[^:/]*(:)(.+)(@)`),
		regexp.MustCompile(`((?i:pwd|password)\s*[=#]\s*)("[^"]*"|'[^']*'|\{[^}]*\}|[^;]+)()`),
	}
	var pairs []string
	for _, arg := range args {
		for _, pattern := range patterns {
			for _, found := range pattern.FindAllStringSubmatch(arg, -1) {
				plain, masked := found[1]+found[2]+found[3], found[1]+"***"+found[3]
				quoted := strconv.Quote(plain)
				pairs = append(pairs, plain, masked, quoted[1:len(quoted)-1], masked)
			}
		}
	}
	return strings.NewReplacer(pairs...)
}
