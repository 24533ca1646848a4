package health

import (
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/baton/baton/sentinel"
)

// reportSaying has the text in every field that a peer or a setting can fill.
func reportSaying(text string, state sentinel.State) *Report {
	up, failing := sentinel.Contact{Up: true}, sentinel.Contact{Error: text, Remedy: text}
	nodes := []sentinel.Node{{Name: text, Version: text, Contact: up}, {Name: text + "2", Contact: failing}}
	return &Report{
		Version: text, Instance: text,
		Snapshot: &sentinel.Snapshot{
			State: state, Group: text, Reason: text, Master: &nodes[0], Nodes: nodes,
			Sentinels: []sentinel.Sentinel{{Name: text, Master: text, Contact: up}, {Name: text, Contact: failing}, {Name: text, Contact: failing, Unused: true}},
			Names:     []sentinel.Name{{Name: text, Error: text, Remedy: text}},
			Problems:  []sentinel.Problem{{Cause: text, Remedy: text}, {Cause: text, Risk: "lag"}},

			NextFailover: sentinel.Outlook{Verdict: "ready", Reason: text},
		},
		Ports:   []Port{{Name: text}},
		History: History{Failovers: 1, Events: []Event{{KindFailover, Failover{From: text, To: text, Why: text}}, {KindRestart, Failover{To: text}}}},
	}
}

func TestOutsideTextStaysTextOnTheStatsPage(t *testing.T) {
	const (
		hostile = "</title>\"'><script>&amp;\x00"
		safe    = "&lt;/title&gt;&#34;&#39;&gt;&lt;script&gt;&amp;amp;\uFFFD"
		plain   = "harmless"
	)
	for _, state := range []sentinel.State{sentinel.Serving, sentinel.Down} {
		show := func(text string) string {
			page := httptest.NewRecorder()
			StatsHandler(func() *Report { return reportSaying(text, state) }).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/stats", nil))
			return page.Body.String()
		}
		got, places := show(hostile), strings.Count(show(plain), plain)
		if strings.Count(got, "<script") != 1 || strings.Count(got, safe) != places || places < 20 {
			t.Errorf("%v: the text is escaped in %d of %d places:\n%s", state, strings.Count(got, safe), places, got)
		}
	}
}

// The compiler refuses a string where HTML is wanted. This refuses the ways around it.
func TestOnlyOneFileMakesHTMLFromAString(t *testing.T) {
	names, _ := filepath.Glob("*.go")
	if !slices.Contains(names, "stats_markup.go") {
		t.Fatalf("the package has %q", names)
	}
	is := func(e ast.Expr, names ...string) bool {
		name, ok := ast.Unparen(e).(*ast.Ident)
		return ok && slices.Contains(names, name.Name)
	}
	for _, name := range names {
		if name == "stats_markup.go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			var forges bool
			switch node := node.(type) {
			case *ast.CallExpr:
				forges = is(node.Fun, "literal", "tone", "markup")
			case *ast.CompositeLit:
				forges = is(node.Type, "markup") && len(node.Elts) > 0
			case *ast.AssignStmt:
				forges = slices.ContainsFunc(node.Lhs, func(e ast.Expr) bool {
					field, ok := e.(*ast.SelectorExpr)
					return ok && is(field.Sel, "source")
				})
			}
			if forges {
				t.Errorf("%s: use a constant, or escaped", positions.Position(node.Pos()))
			}
		}
	}
}
