package check

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/baton/baton/health"
)

// PrintStatus writes a status for a person.
func PrintStatus(w io.Writer, s *health.Status) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(kind, subject, detail string) {
		fmt.Fprintf(table, "%s\t%s\t%s\n", kind, Printable(subject), Printable(detail))
	}
	orError := func(problem, detail string) string {
		if problem != "" {
			return "down: " + problem
		}
		return detail
	}
	row("state", s.State, strings.TrimSpace("since "+s.Since.Format(time.RFC3339)+" "+s.Reason))
	group := fmt.Sprintf("group %s, epoch %d", s.Group, s.Epoch)
	if s.Group == "" && len(s.Sentinels) == 0 {
		group = "no Sentinel is known"
	}
	row("master", s.Master, group)
	for _, p := range s.Ports {
		row("port", p.Name, fmt.Sprintf("%d of %d connections, %d pinned, %d held", p.Connections, s.ConnectionLimit, p.Pinned, p.Held))
	}
	for _, v := range s.Sentinels {
		row("sentinel", v.Name, orError(v.Error, fmt.Sprintf("names %s at epoch %d", v.Master, v.Epoch)))
	}
	for _, n := range s.Nodes {
		detail := n.Role
		if n.Linked {
			detail += fmt.Sprintf(", lag %d bytes", n.LagBytes)
		}
		row("node", n.Name, orError(n.Error, detail))
	}
	for _, n := range s.Names {
		row("dns", n.Name, orError(n.Error, fmt.Sprint(n.Addresses)))
	}
	for _, f := range s.Failovers {
		row("failover", f.At.Format(time.RFC3339), fmt.Sprintf("%s to %s, held %.1f s, %d moved, %d closed", f.From, f.To, f.HoldSeconds, f.Moved, f.Closed))
	}
	for _, p := range s.Problems {
		row("problem", "", p.Cause+"; "+p.Remedy)
	}
}

// Printable keeps a peer's text from steering the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}
