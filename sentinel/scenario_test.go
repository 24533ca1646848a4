package sentinel

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/internal/address"
)

// world plays a scenario. Peers that answer go on giving their last answer as time passes.
//
//	== title                        starts afresh, with Sentinels s1 s2 s3 configured
//	healthy                         A is master, B and C are replicas, all Sentinels say A at epoch 1
//	s1,s2 says B 2 [down] [as=s3]   Sentinels answer; as= gives another's run id
//	s1 tries A | selects A B        events
//	s1 gives-up                     its answers show no failover any more
//	A is master|replica [run=x] [loading] [unwritable] [syncing] [at=offset]
//	A paused                        the fence took effect
//	A|s1 refuses | rejects | freezes
//	after 2s
//	expect state gate master|- [fenced] [lossless] [: part of the reason]
//	problem part of its text | no-problem
type world struct {
	t        *testing.T
	now      time.Time
	o        observations
	d        decision
	speaking map[string]bool
}

func at(name string) address.Address { return address.Address{Host: name, Port: 1} }

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Unix(1e6, 0), speaking: map[string]bool{}}
	w.d.since = w.now
	w.o.seeds = []address.Address{at("s1"), at("s2"), at("s3")}
	for _, seed := range w.o.seeds {
		w.o.sentinels = append(w.o.sentinels, sentinelView{seed: seed})
	}
	return w
}

func (w *world) step() {
	for i := range w.o.sentinels {
		if s := &w.o.sentinels[i]; w.speaking[s.seed.Host] {
			s.succeed(w.now)
		}
	}
	for i := range w.o.nodes {
		if n := &w.o.nodes[i]; w.speaking[n.address.Host] {
			n.succeed(w.now)
			n.heardAt = w.now
			if !n.pause.since.IsZero() && n.address == w.d.fence.node && w.now.Add(fenceLease).Before(w.d.fence.until) {
				n.pause.until = w.now.Add(fenceLease)
			}
		} else if n.fault.fromRedis() {
			n.heardAt = w.now
		}
	}
	w.d = w.d.step(&w.o, policy{holdTimeout: 30 * time.Second, fence: true}, w.now)
}

func (w *world) play(line string) {
	words := strings.Fields(line)
	switch words[0] {
	case "healthy":
		for _, line := range []string{"A is master", "B,C is replica", "s1,s2,s3 says A 1", "after 5s"} {
			w.play(line)
		}
	case "after":
		d, err := time.ParseDuration(words[1])
		if err != nil {
			w.t.Fatal(err)
		}
		for end := w.now.Add(d); w.now.Before(end); w.step() {
			w.now = w.now.Add(min(end.Sub(w.now), 50*time.Millisecond))
		}
	case "expect":
		w.expect(strings.TrimPrefix(line, "expect "))
	case "problem", "no-problem":
		part, problems := strings.Join(words[1:], " "), w.d.problems(&w.o, w.now)
		if slices.ContainsFunc(problems, func(p problem) bool { return strings.Contains(p.Cause, part) }) != (words[0] == "problem") {
			w.t.Errorf("%s: have %v", line, problems)
		}
	default:
		for name := range strings.SplitSeq(words[0], ",") {
			w.tell(name, words[1], words[2:])
		}
		w.step()
	}
}

func option(words []string, key, fallback string) string {
	for _, word := range words {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return fallback
}

func (w *world) tell(name, verb string, words []string) {
	var fail func(fault)
	var s *sentinelView
	var n *nodeView
	if i := slices.Index(w.o.seeds, at(name)); i >= 0 {
		s, fail = &w.o.sentinels[i], w.o.sentinels[i].fail
	} else {
		if !w.o.node(at(name)).tried {
			w.o.nodes = append(w.o.nodes, nodeView{address: at(name), addr: netip.MustParseAddrPort("127.0.0.1:1")})
		}
		n = w.o.node(at(name))
		fail = func(f fault) { n.hearFault(f, w.now) }
	}
	switch verb {
	case "says":
		epoch, _ := strconv.ParseUint(words[1], 10, 64)
		a := answer{runID: option(words, "as", name), master: at(words[0]), epoch: epoch, down: slices.Contains(words, "down")}
		s.hearAnswer(a, w.now.Add(1), w.now)
		w.speaking[name] = true
	case "tries":
		s.hearEvent(attempt{stage: announced, from: at(words[0])}, w.now)
	case "selects":
		s.hearEvent(attempt{stage: selected, from: at(words[0]), candidate: at(words[1])}, w.now)
	case "gives-up":
		s.hearAnswer(s.answer, w.now.Add(1), w.now)
	case "is":
		offset, _ := strconv.ParseInt(option(words, "at", "100"), 10, 64)
		n.nodeInfo = nodeInfo{
			runID: option(words, "run", name), isMaster: words[0] == "master", loading: slices.Contains(words, "loading"),
			writable: !slices.Contains(words, "unwritable"), syncing: slices.Contains(words, "syncing"), position: position{"history", offset},
		}
		n.hearAnswer(n.nodeInfo, n.addr, w.now)
		w.speaking[name] = true
	case "paused":
		n.pause = pause{since: w.now, until: w.now.Add(fenceLease), position: n.position}
	case "refuses":
		fail(fault{unreachable, "connection refused"})
		w.speaking[name] = false
	case "rejects":
		fail(fault{wrongPassword, "wrong password"})
		w.speaking[name] = false
	case "freezes":
		w.speaking[name] = false
	default:
		w.t.Fatalf("unknown verb %q", verb)
	}
}

func (w *world) expect(text string) {
	want, reason, _ := strings.Cut(text, " : ")
	master := "-"
	if !w.d.master.none() {
		master = w.d.master.address.Host
	}
	got := fmt.Sprint(w.d.state, " ", w.d.gate, " ", master)
	if w.now.Before(w.d.fence.until) {
		got += " fenced"
	}
	if w.d.inherits != "" {
		got += " lossless"
	}
	if got != want || !strings.Contains(w.d.reason, reason) {
		w.t.Errorf("got %s : %s\nwant %s", got, w.d.reason, text)
	}
}

func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, scenario := range strings.Split(string(text), "== ")[1:] {
			title, script, _ := strings.Cut(scenario, "\n")
			t.Run(title, func(t *testing.T) {
				w := newWorld(t)
				for line := range strings.Lines(script) {
					if line = strings.TrimSpace(line); line != "" {
						w.play(line)
					}
				}
			})
		}
	}
}
