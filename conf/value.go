package conf

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/dbremote/internal/home"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A setter parses text into the field that it was made for.
type setter func(text string) error

var errEmpty = errors.New("it is empty: give a value, or leave it out")

func trimmed(field *string) setter {
	return func(text string) error {
		*field = strings.TrimSpace(text)
		return nil
	}
}

func filePath(field *string, base string) setter {
	return func(text string) error {
		if text == "" {
			return errEmpty
		}
		*field = resolvePath(text, base)
		return nil
	}
}

// resolvePath leaves "~/" alone if there is no home folder, so that opening the file fails by that name.
func resolvePath(name, base string) string {
	if expanded, err := home.Expand(name); err == nil {
		name = expanded
	}
	if base == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(base, name)
}

func linkURL(field *string, base string) setter {
	return func(text string) (err error) {
		if text = strings.TrimSpace(text); text == "" {
			return errEmpty
		}
		if _, isFolder := transport.Folder(text); isFolder {
			*field, err = transport.Normalize(text, base)
			return err
		}
		// This URL is not stored, so it may hold a password.
		*field = text
		_, err = transport.Normalize(transport.Redact(text), base)
		return err
	}
}

func boolean(field *bool) setter {
	return func(text string) error {
		word := strings.ToLower(strings.TrimSpace(text))
		*field = slices.Contains([]string{"true", "yes", "on", "1"}, word)
		if !*field && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	}
}

func logFormat(field *LogFormat) setter {
	return func(text string) error {
		*field = LogFormat(strings.ToLower(strings.TrimSpace(text)))
		if *field != LogPlain && *field != LogText && *field != LogJSON {
			return fmt.Errorf("%q is not a log format: give json, text or plain", text)
		}
		return nil
	}
}

func wholeNumber(field *int, least int) setter {
	return func(text string) error {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least {
			return fmt.Errorf("%q is not a whole number from %d up", text, least)
		}
		*field = n
		return nil
	}
}

func size[N int | int64](field *N) setter {
	return func(text string) (err error) {
		*field, err = parseSize[N](text)
		return err
	}
}

func messageSize(field *int) setter {
	return func(text string) error {
		n, err := parseSize[int](text)
		if err != nil {
			return err
		}
		if n < sysremote.MinMessage {
			return fmt.Errorf("%d bytes is too small for a message: give at least %d", n, sysremote.MinMessage)
		}
		*field = n
		return nil
	}
}

// parseSize takes a fraction only before a unit: "50.000" means two things in two countries.
func parseSize[N int | int64](text string) (N, error) {
	form := regexp.MustCompile(`^(?:(\d+)\s*b?|(\d+(?:\.\d{1,2})?)\s*([kmg])(?:i?b)?)$`)
	found := form.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if found == nil {
		return 0, fmt.Errorf("%q is not a size: write it as 50000, 50K or 2M", text)
	}
	unit := map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[found[3]]
	n, err := strconv.ParseFloat(found[1]+found[2], 64)
	ceiling := 2.0 // What an int holds on every machine, in G.
	if reflect.TypeFor[N]().Kind() == reflect.Int64 {
		ceiling = 1024
	}
	if err != nil || n*unit >= ceiling*(1<<30) {
		return 0, fmt.Errorf("%q is too large: keep below %vG", text, ceiling)
	}
	return N(n * unit), nil
}

func duration(field *time.Duration, bare time.Duration) setter {
	return func(text string) (err error) {
		*field, err = ParseDuration(text, bare)
		return err
	}
}

// ParseDuration reads a positive length of time such as 30s, 5m, 1h30m, 2d or
// 01:30:00. A bare number counts in units of bare, and is refused if that is zero.
func ParseDuration(text string, bare time.Duration) (time.Duration, error) {
	spelled := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if n, err := strconv.ParseUint(spelled, 10, 24); err == nil && n > 0 {
		if bare == 0 {
			return 0, fmt.Errorf("%q needs a unit: write it as %ds, %[2]dm, %[2]dh or %[2]dd", text, n)
		}
		spelled = fmt.Sprintf("%fs", float64(n)*bare.Seconds())
	}
	spelled = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d)$`).ReplaceAllString(spelled, "${1}h${2}m${3}s")
	if days, rest, ok := strings.Cut(spelled, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 24); err == nil {
			spelled = fmt.Sprintf("%dh%s", n*24, rest)
		}
	}
	d, err := time.ParseDuration(spelled)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time above zero: write it as 30s, 5m, 1h, 2d or HH:MM:SS", text)
	}
	return d, nil
}
