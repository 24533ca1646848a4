package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/baton/baton/test/testbed"
)

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "docs", name))
	check(t, err)
	return string(text)
}

func matches(pattern, text string) []string {
	var all []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestTheDocumentedFlagsAreTheBinarys(t *testing.T) {
	t.Parallel()
	_, help := testbed.RunBaton(t, testbed.BatonOptions{Args: []string{"--help"}})
	have, documented := matches(`(?m)^ +(?:-\w, )?(--[a-z-]+)`, help), matches("(?m)^\\| (?:`-\\w`, )?`(--[a-z-]+)`", readDoc(t, "settings.md"))
	if !slices.Equal(have, documented) || len(have) == 0 {
		t.Errorf("the binary has\n%q\nand docs/settings.md\n%q", have, documented)
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		check(t, err)
		for _, link := range matches(`\]\(([^):#]+)[)#]`, string(text)) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link)); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
