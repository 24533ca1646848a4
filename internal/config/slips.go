package config

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Slips returns the warnings about what was typed and has no effect, for a command that shows no others.
func Slips(flags *pflag.FlagSet, getenv func(string) string) []Warning {
	r, _ := newReader(flags, getenv)
	_, _ = r.loadHAProxy() // for the variables that it uses; errors are for Load to report
	return r.slips()
}

func (r *reader) slips() []Warning {
	return slices.Concat(r.repeatedFlags(), r.unknownVariables(), r.idleLines)
}

// withSlips adds them to an error, whose cause they may be.
func (r *reader) withSlips(err error) error {
	if err == nil {
		return nil
	}
	for _, slip := range r.slips() {
		err = errors.Join(err, errors.New(slip.String()))
	}
	return err
}

func (r *reader) repeatedFlags() (all []Warning) {
	r.flags.Visit(func(flag *pflag.Flag) {
		value, ok := flag.Value.(*rawValue)
		if !ok || value.kind == kindList || value.kind == kindFiles || !slices.ContainsFunc(value.each, func(text string) bool { return text != value.text }) {
			return
		}
		remedy := "give it once"
		if strings.HasSuffix(flag.Name, "listen") {
			remedy += ", with commas between the addresses"
		}
		all = append(all, Warning{"--" + flag.Name + " is given more than once, and only the last counts", remedy})
	})
	return all
}

// unknownVariables never shows a value, which may be a password under a misspelt name.
func (r *reader) unknownVariables() (all []Warning) {
	known := []string{variable("password"), variable("sentinel-password")}
	for _, spec := range flagSpecs() {
		known = append(known, variable(spec.name))
	}
	names := slices.Collect(maps.Keys(r.assigned))
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	ours := regexp.MustCompile(`^(?i:BATON_)\w{0,80}`)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		shown := ours.FindString(name)
		if shown == "" || slices.Contains(known, name) || r.asked[name] || r.lookup(name) == "" || isServiceLink(name, r.lookup(name)) {
			continue
		}
		remedy := "remove it, or see baton --help"
		if meant := Closest(shown, known); meant != "" {
			remedy = "did you mean " + meant + "?"
		}
		all = append(all, Warning{shown + r.place(name) + " is not a setting, and is ignored", remedy})
	}
	return all
}

// isServiceLink knows the variables that Kubernetes makes for a Service named baton, or baton-anything.
func isServiceLink(name, value string) bool {
	if strings.HasSuffix(name, "_PORT") && strings.Contains(value, "://") {
		return true
	}
	return regexp.MustCompile(`_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`).MatchString(name)
}

// Closest returns the name that word is a slip of the fingers away from, or "". Letter case does not count.
func Closest(word string, names []string) string {
	const mostEdits, lettersAnEdit = 2, 3
	closest, fewest := "", mostEdits+1
	for _, name := range names {
		if len(word) > len(name)+mostEdits {
			continue
		}
		if n := edits(strings.ToLower(word), strings.ToLower(name)); n < fewest && n <= len(name)/lettersAnEdit {
			closest, fewest = name, n
		}
	}
	return closest
}

// edits counts the bytes to add, drop, replace or swap with their neighbour.
func edits(a, b string) int {
	cost := make([][]int, len(a)+1) // from a[:i] to b[:j]
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-2][j-2])
			default:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-1][j-1])
			}
		}
	}
	return cost[len(a)][len(b)]
}
