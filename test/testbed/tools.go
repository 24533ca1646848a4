package testbed

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Flavor names a Redis build that scripts/install-tool provides. The zero value
// is any Redis: the one on PATH, else the one in .tools/redis.
type Flavor string

// The builds that can be installed side by side.
const (
	Redis7  Flavor = "redis7"
	Redis8  Flavor = "redis8"
	Valkey9 Flavor = "valkey9"
)

// Program returns the path of redis-server, redis-cli or redis-benchmark.
// Valkey answers to these names too.
func (f Flavor) Program(t TB, name string) string {
	t.Helper()
	if f == "" {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return installedProgram(t, cmp.Or(string(f), "redis"), name)
}

// RedisProgram returns the path of a program of the default Redis, such as redis-cli.
func RedisProgram(t TB, name string) string {
	t.Helper()
	return Flavor("").Program(t, name)
}

func installedProgram(t TB, tool, name string) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, err)
	path := filepath.Join(root, ".tools", tool, "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is missing; run scripts/install-tool %s", name, tool)
	}
	return path
}

func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory; run this inside the checkout")
}
