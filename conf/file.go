package conf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/viper"

	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/internal/textfile"
)

// A section is a mapping of the file, with its keys in lower case.
type section = map[string]any

func (c *Config) readFile(name string, getenv func(string) string) error {
	text, err := textfile.Read(name)
	if err != nil {
		return &Error{"configuration file", err}
	}
	top, err := parseFile(text, filepath.Ext(name))
	if err != nil {
		return &Error{name, err}
	}
	base := filepath.Dir(name)
	if err := applySection(c.settings(base), top, "links", "hooks"); err != nil {
		return &Error{name, err}
	}
	if c.Hooks, err = readHooks(top["hooks"], base); err != nil {
		return &Error{name, fmt.Errorf("hooks: %w", err)}
	}
	c.Links, err = readLinks(top["links"], name, getenv)
	return err
}

// parseFile reads JSON or TOML if the file's name says so, and else YAML.
func parseFile(text, extension string) (section, error) {
	format := strings.ToLower(strings.TrimPrefix(extension, "."))
	if format != "json" && format != "toml" {
		format = "yaml"
	}
	file := viper.NewWithOptions(viper.KeyDelimiter("\x00"))
	file.SetConfigType(format)
	if err := file.ReadConfig(strings.NewReader(text)); err != nil {
		reason := syntaxError(err)
		if format == "yaml" {
			reason = cmp.Or(findPasteMistake(text), reason)
		}
		return nil, fmt.Errorf("it is not valid %s: %s", strings.ToUpper(format), reason)
	}
	return file.AllSettings(), nil
}

// findPasteMistake names what an editor or a web page put in a file that does not
// parse, since the parser's own words do not, and the eye cannot see it.
func findPasteMistake(text string) string {
	for i, line := range strings.Split(text, "\n") {
		switch content := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(content, "#"):
		case strings.HasPrefix(content, "```"):
			return fmt.Sprintf("line %d is a Markdown fence: delete it", i+1)
		case strings.ContainsRune(content, '\u00a0'):
			return fmt.Sprintf("line %d has a no-break space: type a plain one", i+1)
		case strings.HasPrefix(content, "\t"):
			return fmt.Sprintf("line %d is indented with a tab: use spaces", i+1)
		}
	}
	return ""
}

// syntaxError puts a parser's complaint on one line, without the pieces of the
// file that it quotes: one of them may be a password.
func syntaxError(err error) string {
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	reason := regexp.MustCompile("(?s)`.*`|'.{2,}'|map\\[.*|\\[\\]interface.*").ReplaceAllString(err.Error(), "...")
	if located, ok := errors.AsType[interface {
		error
		Position() (line, column int)
	}](err); ok {
		line, _ := located.Position()
		reason = fmt.Sprintf("line %d: %s", line, reason)
	}
	return strings.NewReplacer("yaml: ", "", "toml: ", "", "unmarshal errors: ", "").Replace(strings.Join(strings.Fields(reason), " "))
}

// applySection sets the fields that a section has values for. It skips callersKeys, which the caller reads.
func applySection(settings []setting, values section, callersKeys ...string) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if slices.Contains(callersKeys, key) {
			continue
		}
		i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
		if i < 0 {
			return unknownKey(key, append(keys(settings), callersKeys...))
		}
		text, err := scalarText(values[key])
		if err == nil && text != "" {
			err = settings[i].set(text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func keys(settings []setting) []string {
	names := make([]string, len(settings))
	for i, s := range settings {
		names[i] = s.key
	}
	return names
}

func unknownKey(key string, known []string) error {
	// In a flow mapping, "password:secret" without the space is all one key.
	if i := strings.IndexAny(key, ":="); i >= 0 {
		return fmt.Errorf("%q must be followed by a colon and a space", key[:i])
	}
	if slices.Contains([]string{"token_url", "client_id", "client_secret", "refresh_token", "scopes"}, key) {
		return fmt.Errorf("%q belongs to a link's oauth: indent it under that", key)
	}
	if slices.Contains(new(Link).keys(), key) {
		return fmt.Errorf("%q belongs to a link: indent it under an entry of links", key)
	}
	if slices.Contains(keys(new(Config).settings("")), key) {
		return fmt.Errorf("%q does not belong to a link: move it to the top level", key)
	}
	if meant, ok := suggest.Closest(key, known); ok {
		return fmt.Errorf("unknown key %q: did you mean %q?", key, meant)
	}
	return fmt.Errorf("unknown key %q: the keys are %s", key, strings.Join(known, ", "))
}

// scalarText returns a value as the text that a flag would have given.
func scalarText(value any) (string, error) {
	switch v := value.(type) {
	case nil:
		return "", nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case string, bool, int, int64, uint64:
		return fmt.Sprint(v), nil
	}
	return "", errors.New("it takes a single value: put that in quotes")
}
