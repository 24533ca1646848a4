package health

import "fmt"

// document is the whole page. A new part of it is a section, listed under main.
func (p page) document() markup {
	return joined(verbatim("<!DOCTYPE html>\n"), tag(`html lang="en"`,
		tag("head",
			verbatim(`<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">`),
			onlyIf(!p.Paused, verbatim(`<meta http-equiv="refresh" content="5">`)),
			tag("title", escaped(p.title())),
			tag("style", verbatim(statsCSS)),
		),
		tag("body",
			p.header(),
			tag("main",
				p.stateSection(),
				onlyIf(len(p.Problems) > 0,
					section(`id="problems" class="wide warn"`, escaped("Problems"), listOf("ul", p.Problems, problemItem, markup{}))),
				section(`id="nodes"`, escaped("Master and replicas"), listOf("ul", p.Nodes, rowItem, note("None is known yet."))),
				section(`id="sentinels"`, escaped("Sentinels"), listOf("ul", p.Sentinels, rowItem, note("None is known at an address."))),
				section(`id="ports"`, escaped("Connections"), listOf("ul", p.Ports, portItem, tag("ul"))),
				section(`id="names"`, escaped("DNS"), listOf("ul", p.Names, rowItem, note("No host names are in use."))),
				p.failoversSection(),
			),
			tag(`footer class="note"`, escaped("baton "+p.Version+" · up "+p.age(p.Started))),
		),
	))
}

func (p page) header() markup {
	link := verbatim(`<a href="?paused">Pause updates</a>`)
	if p.Paused {
		link = verbatim(`<a href="?">Resume updates</a>`)
	}
	return tag("header",
		tag("p", verbatim("<b>baton</b> "), tag(`bdi id="group"`, escaped(p.Snapshot.Group))),
		tag(`p class="note"`, escaped(utc(p.Now)+" · "), link),
	)
}

func (p page) stateSection() markup {
	master, duration := p.Master, "Serving for"
	if p.Master == "" {
		master, duration = "none", "Waiting for"
	}
	return tag(`section id="state" class="wide `+p.Tone+`"`,
		tag("h1", escaped(p.Headline)),
		note(p.Reason),
		tag("dl",
			tag(`div class="master"`, tag("dt", escaped("Master")), tag("dd", escaped(master))),
			onlyIf(p.Master != "",
				figure("Replicas linked", fmt.Sprintf("%d of %d", p.Linked, p.Replicas)),
				onlyIf(p.Voters > 0, figure("Sentinels agree", fmt.Sprintf("%d of %d", p.Agreeing, p.Voters))),
			),
			figure("Clients", count(p.Clients)),
			figure(duration, p.age(p.Snapshot.Since)),
		),
	)
}

func problemItem(problem ProblemStatus) markup {
	return tag("li",
		tag("p", escaped(problem.Cause)),
		tag(`p class="note"`, verbatim("<b>Remedy:</b> "), escaped(problem.Remedy)),
	)
}

func rowItem(r row) markup {
	return tag(`li class="`+r.Tone+`"`,
		verdictLine(code(r.Name), r.Verdict),
		factsLine(r.Facts...),
		onlyIf(r.Error != "", tag(`p class="error"`, escaped(r.Error))),
	)
}

func portItem(port Port) markup {
	s := port.Stats
	return tag("li",
		tag(`p class="line"`,
			tag("b", escaped(port.Name+" port")), verbatim(" "),
			tag("span", escaped(count(s.Open)), aside("of "+count(s.Limit))),
		),
		tag(`progress value="`+digits(s.Open)+`" max="`+digits(s.Limit)+`" aria-label="Share of the limit in use"`),
		tag("dl",
			figure("Held now", count(s.Held)),
			figure("Pinned now", count(s.Pinned)),
			figure("Peak", count(s.Peak)),
			figure("Accepted", count(s.Accepted)),
			figure("Moved", count(s.Moved)),
			figure("Dropped", count(s.Dropped)),
			figure("Refused", count(s.Refused)),
			figure("Over limit", count(s.Rejected)),
			onlyIf(s.Denied > 0, figure("Denied", count(s.Denied))),
		),
	)
}

func (p page) failoversSection() markup {
	return section(`id="failovers" class="wide"`,
		joined(escaped("Recent failovers"), onlyIf(p.History.Failovers > 0, aside(count(p.History.Failovers)+" since the start"))),
		listOf("ol", p.History.Recent, p.failoverItem, note("None since baton started.")),
	)
}

func (p page) failoverItem(f Failover) markup {
	colour, outcome := warn, "writes may be lost"
	if f.Lossless {
		colour, outcome = good, "no writes lost"
	}
	return tag(`li class="`+colour+`"`,
		tag(`p class="when"`, tag("b", escaped(p.age(f.At)+" ago")), aside(utc(f.At))),
		tag("div",
			verdictLine(tag("span", code(f.From), verbatim(" → "), code(f.To)), outcome),
			factsLine("held "+holdLength(f.HoldSeconds), count(f.Moved)+" moved", count(f.Closed)+" closed"),
			note(f.Why),
		),
	)
}

func section(attributes literal, heading, body markup) markup {
	return tag("section "+attributes, tag("h2", heading), body)
}

func verdictLine(subject markup, verdict string) markup {
	return tag(`p class="line"`, subject, verbatim(" "), tag(`span class="verdict"`, escaped(verdict)))
}

// factsLine leaves out the empty facts.
func factsLine(facts ...string) markup {
	var shown []markup
	for _, fact := range facts {
		shown = append(shown, onlyIf(fact != "", tag("bdi", escaped(fact)), verbatim(" ")))
	}
	return tag(`p class="note facts"`, shown...)
}

func figure(label, value string) markup {
	return tag("div", tag("dt", escaped(label)), tag("dd", escaped(value)))
}

func note(text string) markup { return tag(`p class="note"`, escaped(text)) }

func aside(text string) markup { return joined(verbatim(" "), tag(`span class="note"`, escaped(text))) }

func code(text string) markup { return tag("code", escaped(text)) }
