package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// A header may declare a variable for its own use, but not change one that lives on.
func TestNoAssignmentHidesInAHeader(t *testing.T) {
	files, parsed := token.NewFileSet(), 0
	check(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".tools" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, 0)
		check(t, err)
		parsed++
		for node := range ast.Preorder(file) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			}
			if assignment, ok := header.(*ast.AssignStmt); ok && assignment.Tok != token.DEFINE {
				t.Errorf("%s: assign first, then test", files.Position(assignment.Pos()))
			}
		}
		return nil
	}))
	if parsed < 100 {
		t.Errorf("only %d files were read", parsed)
	}
}
