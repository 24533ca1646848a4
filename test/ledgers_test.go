package test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/baton/baton/test/testbed"
)

// library is a program of testdata/clients, which uses a real client library until it is killed.
//
// For each message heard, job done or counter raised, it prints "ledger NAME NUMBER". The numbers
// of a ledger are 1, 2, 3 and so on, unless something was lost, doubled or reordered.
// Any other line is a complaint, the program's or the library's own.
type library struct {
	name, tool, program, script string
	ledgers                     []string
}

type runningLibrary struct {
	library
	*testbed.Process
}

func startLibraries(t *testing.T, b *testbed.Baton, libraries ...library) (running []runningLibrary) {
	for _, l := range libraries {
		args := []string{l.name, portOf(b.Addr), password}
		if l.script != "" {
			args = append([]string{absolute(t, "testdata/clients/"+l.script)}, args...)
		}
		path := testbed.InstalledProgram(t, l.tool, l.program)
		running = append(running, runningLibrary{l, testbed.Start(t, testbed.Command{Name: l.name, Path: path, Args: args})})
	}
	waitWorking(t, running)
	return running
}

// read returns the numbers in each ledger, and the complaints.
func (l runningLibrary) read() (ledgers map[string][]string, complaints []string) {
	ledgers = map[string][]string{}
	for line := range strings.Lines(l.Log()) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(line, "\n"): // It is still being written.
		case len(fields) == 3 && fields[0] == "ledger":
			ledgers[fields[1]] = append(ledgers[fields[1]], fields[2])
		default:
			complaints = append(complaints, line)
		}
	}
	return ledgers, complaints
}

// waitWorking waits until every ledger has grown. If one does not, it says what else is wrong.
func waitWorking(t *testing.T, running []runningLibrary) {
	t.Helper()
	// More than the keys of the cached reader, so that each has been changed.
	const entries = 25
	before := make([]map[string][]string, len(running))
	for i, l := range running {
		before[i], _ = l.read()
	}
	stuck := true
	defer func() {
		if stuck {
			expectUndisturbed(t, running)
		}
	}()
	for i, l := range running {
		for _, name := range l.ledgers {
			until(t, fmt.Sprintf("the %s of %s go on", name, l.name), func() bool {
				if !l.Running() {
					t.Fatalf("%s exited with %d", l.name, l.Wait())
				}
				now, _ := l.read()
				return len(now[name]) >= len(before[i][name])+entries
			})
		}
	}
	stuck = false
}

// expectUndisturbed checks that every ledger is whole, and that nobody complained.
func expectUndisturbed(t *testing.T, running []runningLibrary) {
	t.Helper()
	for _, l := range running {
		l.expectWholeLedgers(t)
		if _, complaints := l.read(); len(complaints) > 0 {
			t.Errorf("%s complained in %d lines:\n%s", l.name, len(complaints), strings.Join(complaints[:min(len(complaints), 40)], ""))
		}
	}
}

func (l runningLibrary) expectWholeLedgers(t *testing.T) {
	t.Helper()
	ledgers, _ := l.read()
	for _, name := range l.ledgers {
		t.Logf("%s: %d %s", l.name, len(ledgers[name]), name)
		for i, number := range ledgers[name] {
			if number != strconv.Itoa(i+1) {
				t.Errorf("%s: in its %s, %s comes after %d", l.name, name, number, i)
				break
			}
		}
	}
}
