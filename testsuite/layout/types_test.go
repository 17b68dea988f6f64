package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// eachDeclaration visits those of the program's source files, with the folder of each.
func eachDeclaration(t *testing.T, visit func(folder string, declaration ast.Decl)) {
	const root = "../../"
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			visit(strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), root), declaration)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func typeName(e ast.Expr) string { return strings.TrimPrefix(types.ExprString(e), "*") }

func TestNoTypeDoesEverything(t *testing.T) {
	const most = 32
	methods := map[string]int{}
	eachDeclaration(t, func(folder string, declaration ast.Decl) {
		if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv != nil {
			methods[folder+"."+typeName(f.Recv.List[0].Type)]++
		}
	})
	if methods[inner+"site.Tx"] == 0 {
		t.Fatal("the source was not read")
	}
	for name, count := range methods {
		if count > most && name != "sysremote.Site" {
			t.Errorf("%s has %d methods: split it by job, into types of at most %d", name, count, most)
		}
	}
}

// A function's signature should say what it needs, which an embedded site or transaction would hide.
func TestNoTypeEmbedsASite(t *testing.T) {
	hidden := map[string]bool{"Site": true, "site.Site": true, "sysremote.Site": true, "site.Tx": true, "site.ControlTx": true, "site.Writer": true}
	eachDeclaration(t, func(folder string, declaration ast.Decl) {
		ast.Inspect(declaration, func(node ast.Node) bool {
			if s, ok := node.(*ast.StructType); ok {
				for _, field := range s.Fields.List {
					if field.Names == nil && hidden[typeName(field.Type)] {
						t.Errorf("a type in %s embeds %s: give it a named field", folder, typeName(field.Type))
					}
				}
			}
			return true
		})
	})
}
