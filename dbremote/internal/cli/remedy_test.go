package cli

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.org/dbremote/conf"
	"example.org/dbremote/internal/remedy"
)

var verb = regexp.MustCompile(`%(\[\d\])?[sdqv]`)

// sentence returns the text of a string or a sum of strings, with a 1 for whatever is not known before the program runs.
func sentence(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value)
		return verb.ReplaceAllString(text, "1")
	case *ast.BinaryExpr:
		return sentence(e.X) + sentence(e.Y)
	}
	return "1"
}

// eachSentence visits all that the program's source spells out, but for the help texts and the demo.
func eachSentence(t *testing.T, visit func(place, text string)) {
	files := token.NewFileSet()
	for _, folder := range []string{"conf", "dbremote", "sysremote", "transport"} {
		err := filepath.WalkDir("../../../"+folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, "cmd_demo.go") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			ast.Inspect(file, func(node ast.Node) bool {
				switch node := node.(type) {
				case *ast.KeyValueExpr:
					key, _ := node.Key.(*ast.Ident)
					return key == nil || key.Name != "Long" && key.Name != "Example"
				case *ast.BasicLit:
					visit(files.Position(node.Pos()).String(), sentence(node))
				case *ast.BinaryExpr:
					if node.Op == token.ADD {
						visit(files.Position(node.Pos()).String(), sentence(node))
						return false
					}
				}
				return true
			})
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryRemedyIsACommandThatTheProgramTakes(t *testing.T) {
	var names []string
	for _, cmd := range Commands().Commands() {
		names = append(names, cmd.Name())
	}
	commands, placeholder, stray := 0, regexp.MustCompile(`^[A-Z.]{3,}$`), regexp.MustCompile(`: dbremote (`+strings.Join(names, "|")+`)\b`)
	eachSentence(t, func(place, text string) {
		text = strings.NewReplacer("run1:", "run:", "run 1:", "run:").Replace(text) // The site is known only when the program runs.
		for _, part := range remedy.Split(remedy.Complete(text, []string{"-c", "site.db"})) {
			if !part.Command {
				if stray.MatchString(part.Text) && !strings.HasPrefix(part.Text, "-- ") {
					t.Errorf(`%s: the command in %q does not follow "run: ", and so names no database`, place, text)
				}
				continue
			}
			commands++
			words := strings.Fields(regexp.MustCompile(`'.*'|".*"`).ReplaceAllString(part.Text, "text"))[1:]
			cmd, rest, err := Commands().Find(words)
			if err == nil {
				err = cmd.ParseFlags(rest)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err != nil || !cmd.HasParent() || slices.ContainsFunc(words, placeholder.MatchString) {
				t.Errorf("%s: %q cannot be pasted (%v)", place, part.Text, err)
			}
		}
	})
	if commands < 30 {
		t.Errorf("only %d remedies were found", commands)
	}
}

func TestARemedyNamesTheDatabaseWithoutItsPassword(t *testing.T) {
	t.Setenv("DBREMOTE_CONFIG", "")
	for database, want := range map[string]string{
		"postgres://app:s3cret@db/sales?sslmode=require":               "-c postgres://app@db/sales?sslmode=require",
		"postgres://db/sales?user=app&pass%77ord=s3cret&sslpassword=x": "-c postgres://db/sales?user=app",
		"postgres://app:12/s3cret@db/sales":                            "-c the PostgreSQL database",
	} {
		a := &app{config: &conf.Config{Database: database}, overrides: map[string]string{"database": database}}
		if got := strings.Join(a.siteArguments(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		// A URL from a variable or a file is found there again, password and all.
		if a.overrides = nil; a.siteArguments() != nil {
			t.Errorf("got %q for a URL that no flag has given", a.siteArguments())
		}
	}
}
