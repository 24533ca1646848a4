// Package haproxycfg reads the haproxy.cfg of a proxy in front of Redis Sentinel.
//
// Every line is honoured, listed as ignored, or refused. Only what is known not
// to change who gets in, or where traffic goes, is ignored. No message repeats a
// directive's arguments, which may be a password.
package haproxycfg

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton/baton/internal/secret"
)

const (
	// DefaultPath is where HAProxy's image keeps the file.
	DefaultPath = "/usr/local/etc/haproxy/haproxy.cfg"
	// maxFileBytes is a hundred times the chart's file for nine nodes.
	maxFileBytes = 1 << 20
	maxSections  = 256
	maxRefusals  = 10
)

// Refusal is a line that baton cannot honour. Line is zero if it concerns the whole file.
type Refusal struct {
	Line          int
	Cause, Remedy string
}

// Error is all that was refused in a file.
type Error struct {
	Path     string
	Refusals []Refusal
}

func (e *Error) Error() string {
	var lines []string
	for _, r := range e.Refusals {
		where := e.Path
		if r.Line > 0 {
			where += fmt.Sprint(":", r.Line)
		}
		lines = append(lines, fmt.Sprintf("%s: %s; %s", where, r.Cause, r.Remedy))
	}
	return strings.Join(lines, "\n")
}

// Load reads files. Its error is an *Error.
func Load(paths []string, getenv func(string) string) (*Config, error) {
	if len(paths) != 1 {
		return nil, &Error{"--haproxy-config", []Refusal{{0, "baton reads one file", "name one readable haproxy.cfg"}}}
	}
	path := paths[0]
	text, err := secret.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, &Error{"--haproxy-config", []Refusal{{0, err.Error(), "name one readable haproxy.cfg"}}}
	}
	return Parse(path, string(text), getenv)
}

// directive is one line.
type directive struct {
	line  int
	words []word
}

// arg returns the i'th word, the keyword being the first, or nothing.
func (d directive) arg(i int) string {
	if i >= len(d.words) {
		return ""
	}
	return d.words[i].String()
}

func (d directive) args(from int) []string {
	var all []string
	for i := from; i < len(d.words); i++ {
		all = append(all, d.arg(i))
	}
	return all
}

type parser struct {
	config    Config
	refusals  []Refusal
	global    global
	defaults  section
	sections  []*section
	resolvers []*resolvers
	// apply takes the directives of the current section.
	apply func(directive)
}

// Parse reads the text of a file.
func Parse(path, text string, getenv func(string) string) (*Config, error) {
	p := new(parser)
	p.apply = func(d directive) {
		p.refuse(d.line, "a directive stands before any section", "begin with global, defaults, frontend, backend or listen")
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		words, err := splitLine(line, getenv)
		if d := (directive{number, words}); err != nil {
			p.refuse(number, err.Error(), "correct the line")
		} else if len(words) > 0 && !p.beginSection(d) {
			p.apply(d)
		}
		if len(p.refusals) == maxRefusals {
			break
		}
	}
	if len(p.refusals) == 0 {
		p.derive()
	}
	if len(p.refusals) > 0 {
		return nil, &Error{path, p.refusals}
	}
	slices.Sort(p.config.Ignored)
	return &p.config, nil
}

func (p *parser) beginSection(d directive) bool {
	switch kind := d.arg(0); kind {
	case "global":
		p.apply = p.applyGlobal
	case "resolvers":
		r := &resolvers{name: d.arg(1)}
		p.resolvers = append(p.resolvers, r)
		p.apply = func(d directive) { p.applyResolvers(r, d) }
	case "defaults":
		p.defaults = section{}
		p.apply = func(d directive) { p.applyProxy(&p.defaults, d) }
	case "frontend", "backend", "listen":
		s := p.defaults.inherit(kind, d.arg(1), d.line)
		p.sections = append(p.sections, s)
		p.apply = func(d directive) { p.applyProxy(s, d) }
		if !isName(s.name) {
			p.refuse(d.line, "the section has no plain name", "use letters, digits and - _ . :")
		}
	case "userlist", "peers", "mailers", "cache", "program", "ring", "http-errors", "log-forward", "crt-store":
		p.unsupported(d.line, kind)
		p.apply = func(directive) {}
	default:
		return false
	}
	if len(p.sections)+len(p.resolvers) > maxSections {
		p.refuse(d.line, fmt.Sprintf("the file has more than %d sections", maxSections), "remove those that are not for Redis")
	}
	if len(d.words) > 2 {
		p.refuse(d.line, "baton reads nothing after a section's name", "write inherited defaults just before the section, and addresses on a bind line")
	}
	return true
}

func (p *parser) refuse(line int, cause, remedy string) {
	if r := (Refusal{line, cause, remedy}); len(p.refusals) < maxRefusals && !slices.Contains(p.refusals, r) {
		p.refusals = append(p.refusals, r)
	}
}

func (p *parser) unsupported(line int, what string) {
	p.refuse(line, fmt.Sprintf("baton does not honour %.40q, which could change who gets in or where traffic goes", what),
		"remove it, and limit access with a NetworkPolicy, a firewall, Redis ACLs or client certificates")
}

func (p *parser) ignore(what string) {
	const maxListed = 100
	if len(p.config.Ignored) < maxListed && !slices.Contains(p.config.Ignored, what) {
		p.config.Ignored = append(p.config.Ignored, what)
	}
}

func isOneOf(word, choices string) bool { return slices.Contains(strings.Fields(choices), word) }

// isName is HAProxy's rule for proxies and servers.
func isName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && !strings.ContainsRune("0123456789-_.:", r)
	})
}
