package promises

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

const module = "example.org/dbremote/"

func TestExportedAPI(t *testing.T) {
	var lines []string
	packages := importable(t)
	aliases := aliasesIn(packages)
	for _, pkg := range packages {
		d := &describer{pkg: pkg, aliases: aliases}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				d.object(object)
			}
		}
		for _, leak := range slices.Compact(d.leaks) {
			t.Errorf("%s exports something with the type %s, which its users cannot name", pkg.Path(), leak)
		}
		lines = append(lines, d.lines...)
	}
	keeps(t, "api.txt", lines)
}

// importable loads the packages that another module can import, except those that serve the tests.
func importable(t *testing.T) (packages []*types.Package) {
	if err := rig.DependOnSources(); err != nil {
		t.Fatal(err)
	}
	list := exec.Command("go", "list", "-export", "-deps", "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`, module+"...")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for path := range files {
		if !strings.HasPrefix(path, module) || internal(path) || strings.HasPrefix(path, module+"testsuite/") {
			continue
		}
		pkg, err := from.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

func internal(path string) bool { return strings.Contains(path, "/internal/") }

// aliasesIn returns the aliases by which users name internal types, under the full names of those types.
func aliasesIn(packages []*types.Package) map[string]types.Object {
	aliases := map[string]types.Object{}
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if object, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && object.Exported() && object.IsAlias() {
				aliases[types.Unalias(object.Type()).String()] = object
			}
		}
	}
	return aliases
}

// A describer writes a line for each thing that a program could depend on.
type describer struct {
	pkg          *types.Package
	aliases      map[string]types.Object
	lines, leaks []string
}

func (d *describer) printf(format string, args ...any) {
	d.lines = append(d.lines, strings.TrimPrefix(d.pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
}

func (d *describer) object(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		d.printf("const %s %s = %s", object.Name(), d.typ(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.printf("var %s %s", object.Name(), d.typ(object.Type()))
	case *types.Func:
		d.printf("func %s", d.function(object))
	case *types.TypeName:
		d.declaration(object.Name(), object.Type())
	}
}

func (d *describer) declaration(name string, t types.Type) {
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		// One line, since a new method would break those who implement it.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, d.function(method))
		}
		d.printf("type %s interface{%s}", name, strings.Join(methods, "; "))
		return
	case *types.Struct:
		d.printf("type %s struct", name)
		for field := range underlying.Fields() {
			if field.Exported() {
				d.printf("field %s.%s %s", name, field.Name(), d.typ(field.Type()))
			}
		}
	default:
		d.printf("type %s %s", name, d.typ(underlying))
	}
	for receiver, t := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				d.printf("method (%s) %s", receiver, d.function(method.Obj().(*types.Func)))
			}
		}
	}
}

func (d *describer) function(f *types.Func) string {
	return f.Name() + strings.TrimPrefix(d.typ(f.Type()), "func")
}

// typ leaves out the names of a function's parameters, which may change.
func (d *describer) typ(t types.Type) string {
	if f, ok := t.(*types.Signature); ok && f.TypeParams() == nil {
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return internalType.ReplaceAllStringFunc(types.TypeString(t, d.qualifier), func(name string) string {
		alias := d.aliases[name]
		if alias == nil {
			d.leaks = append(d.leaks, name)
			return name
		}
		return types.TypeString(alias.Type(), d.qualifier)
	})
}

var internalType = regexp.MustCompile(regexp.QuoteMeta(module) + `[\w/]+\.\w+`)

// qualifier gives an internal package its whole path, by which internalType finds it.
func (d *describer) qualifier(pkg *types.Package) string {
	switch {
	case internal(pkg.Path()):
		return pkg.Path()
	case pkg == d.pkg:
		return ""
	}
	return pkg.Name()
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var list []*types.Var
	for v := range tuple.Variables() {
		list = append(list, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(list...)
}
