package main

import (
	"fmt"
	"slices"
	"strings"
)

// round is one fault and all that happened until the cluster had settled again.
type round struct {
	fault
	acknowledged, errors, closed int
	found                        map[verdict][]string
}

// broken returns the findings that no fault and no timing excuses.
func broken(rounds []round) []string {
	return slices.Concat(accounts(rounds, doubled), accounts(rounds, misrouted), accounts(rounds, stale))
}

func lostInPlanned(rounds []round) []string {
	return accounts(where(rounds, func(r round) bool { return r.planned }), lost)
}

func accounts(rounds []round, v verdict) []string {
	var lines []string
	for _, r := range rounds {
		if found := r.found[v]; len(found) > 0 {
			lines = append(lines, fmt.Sprintf("fault %d (%s): %d %s, such as %s", r.number, r.name, len(found), v, found[0]))
		}
	}
	return lines
}

func where(rounds []round, keep func(round) bool) []round {
	return slices.DeleteFunc(slices.Clone(rounds), func(r round) bool { return !keep(r) })
}

func table(rounds []round) string {
	const layout = "%-28s %6v %12v %6v %7v %9v %5v %6v %6v\n"
	var out strings.Builder
	row := func(name string, keep func(round) bool) {
		kept := where(rounds, keep)
		if len(kept) == 0 {
			return
		}
		var sum round
		count := map[verdict]int{}
		for _, r := range kept {
			sum.acknowledged += r.acknowledged
			sum.errors += r.errors
			sum.closed += r.closed
			for v, found := range r.found {
				count[v] += len(found)
			}
		}
		fmt.Fprintf(&out, layout, name, len(kept), sum.acknowledged,
			count[lost], count[doubled], count[misrouted], count[stale], sum.errors, sum.closed)
	}
	fmt.Fprintf(&out, layout, "", "faults", "acknowledged", lost, doubled, misrouted, stale, "errors", "closed")
	for _, k := range kinds() {
		row(k.name, func(r round) bool { return r.name == k.name })
	}
	out.WriteString("\n")
	row("all planned", func(r round) bool { return r.planned })
	row("all others (may lose writes)", func(r round) bool { return !r.planned })
	return out.String()
}
