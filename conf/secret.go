package conf

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.org/dbremote/internal/textfile"
)

// A secret is given by one of three keys: KEY itself, KEY_file or KEY_env.
type secret struct {
	key, base               string
	literal, file, variable string
	getenv                  func(string) string
}

func newSecret(key, configFile string, getenv func(string) string) *secret {
	return &secret{key: key, base: filepath.Dir(configFile), getenv: getenv}
}

// settings lack the key itself, which takeLiteral reads.
func (s *secret) settings() []setting {
	return []setting{
		{key: s.key + "_file", set: filePath(&s.file, s.base)},
		{key: s.key + "_env", set: trimmed(&s.variable)},
	}
}

// takeLiteral is called once the settings have been applied.
func (s *secret) takeLiteral(values section) error {
	if value, given := values[s.key]; given {
		// YAML has made 83 of 0123 and nothing of #abc, so only a string can be trusted.
		if s.literal, _ = value.(string); s.literal == "" {
			return fmt.Errorf("%s: put it in quotes, or leave the key out if there is none", s.key)
		}
	}
	if given := slices.DeleteFunc([]string{s.literal, s.file, s.variable}, func(s string) bool { return s == "" }); len(given) > 1 {
		return fmt.Errorf("give only one of %s, %[1]s_file and %[1]s_env", s.key)
	}
	return nil
}

func (s *secret) isGiven() bool { return s.literal != "" || s.file != "" || s.variable != "" }

func (s *secret) read() (string, error) {
	switch {
	case s.file != "":
		text, err := textfile.Read(s.file)
		if err != nil {
			return "", fmt.Errorf("%s_file %w", s.key, err)
		}
		if text = strings.Trim(text, "\n"); text == "" || strings.Contains(text, "\n") {
			return "", fmt.Errorf("%s_file %s must hold the %s alone, on one line", s.key, s.file, strings.ReplaceAll(s.key, "_", " "))
		}
		return text, nil
	case s.variable != "":
		if text := s.getenv(s.variable); text != "" {
			return text, nil
		}
		return "", fmt.Errorf("%s_env names the variable %s, which is not set", s.key, s.variable)
	}
	return s.literal, nil
}
