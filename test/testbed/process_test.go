package testbed_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton/baton/test/testbed"
)

func TestServerFreezesAndRestartsAtItsAddress(t *testing.T) {
	t.Parallel()
	node := testbed.StartRedis(t, testbed.RedisOptions{Host: testbed.FreeIP(t), Port: 6379, Password: "secret"})
	runID := node.Info("run_id")
	conn := node.Dial()

	node.Freeze()
	conn.Timeout = 100 * time.Millisecond
	if reply, err := conn.Do("PING"); err == nil {
		t.Errorf("a frozen server said %v", reply)
	}
	node.Thaw()
	if code := node.Stop(); code != 0 {
		t.Errorf("exit code after SIGTERM is %d", code)
	}
	node.Restart()
	if node.Info("run_id") == runID {
		t.Error("the run id is the same after a restart")
	}
}

func TestUsageFollowsTheProcess(t *testing.T) {
	t.Parallel()
	const size = 16 << 20
	node := testbed.StartRedis(t, testbed.RedisOptions{})
	memory, cpu := node.RssAnon(), node.CPUTime()
	node.Dial().Must("SET", "key", strings.Repeat("v", size))
	if grown := node.RssAnon() - memory; grown < size/2 {
		t.Errorf("memory grew by %d bytes for a value of %d", grown, size)
	}
	if node.CPUTime() <= cpu {
		t.Error("CPU time did not grow")
	}
	for range 50 {
		node.Dial().Must("PING")
	}
	if open := node.Descriptors(); open < 50 || open > 100 {
		t.Errorf("%d descriptors for 50 clients", open)
	}
}

func TestCommandHasItsLimitAndACleanEnvironment(t *testing.T) {
	t.Parallel()
	p := testbed.Start(t, testbed.Command{
		Path: "/bin/sh", Args: []string{"-c", `echo "$(ulimit -Hn) $GIVEN ${HOME-unset}"; exit 3`},
		Env: []string{"GIVEN=yes"}, OpenFiles: 77,
	})
	if code, want := p.Wait(), "77 yes unset\n"; code != 3 || p.Log() != want {
		t.Errorf("got code %d and %q, want 3 and %q", code, p.Log(), want)
	}
}

func TestProgramLeavesNoChildBehind(t *testing.T) {
	testbed.NeedsProgram(t, "redis-server")
	t.Parallel()
	for signal, wantCode := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			temp := t.TempDir()
			p := testbed.Start(t, testbed.Command{Path: os.Args[0], Env: []string{programVariable + "=1", "TMPDIR=" + temp}})
			p.WaitLog("started")
			child := regexp.MustCompile(`\d+`).FindString(p.Log())

			p.Signal(signal)
			if code := p.Wait(); code != wantCode {
				t.Errorf("exit code is %d, want %d", code, wantCode)
			}
			testbed.Eventually(t, time.Minute, func() error {
				// An orphan stays listed until init reaps it, but has no command line.
				if command, _ := os.ReadFile("/proc/" + child + "/cmdline"); len(command) > 0 {
					return fmt.Errorf("child %s still runs", child)
				}
				return nil
			})
			if left, _ := os.ReadDir(temp); signal != syscall.SIGKILL && len(left) > 0 {
				t.Errorf("files are left: %v", left)
			}
		})
	}
}

// programVariable turns the test binary into a program that starts Redis and waits.
const programVariable = "TESTBED_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) != "" {
		testbed.Main(func(t testbed.TB) {
			node := testbed.StartRedis(t, testbed.RedisOptions{})
			t.Logf("%d started", node.Pid())
			node.Wait()
		})
	}
	goleak.VerifyTestMain(m)
}
