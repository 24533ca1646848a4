package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Most of it is Go and the libraries, as docs/image.md shows. The bound catches a dependency or a template that slips in.
func TestTheStrippedBinaryStaysSmall(t *testing.T) {
	t.Parallel()
	const limit = 15_000_000
	path := filepath.Join(t.TempDir(), "baton")
	build := exec.CommandContext(t.Context(), "../../scripts/build", path, "v1.0.0")
	build.Env, build.Stderr = append(os.Environ(), "GOOS=linux", "GOARCH=amd64"), t.Output()
	check(t, build.Run())
	file, err := os.Stat(path)
	check(t, err)
	t.Logf("%d bytes", file.Size())
	if file.Size() > limit {
		t.Errorf("that is over %d. A jump of megabytes means that something calls methods by name, as templates do:"+
			" look for ReflectMethod in the output of go build -ldflags=-dumpdep. A call of Do through the"+
			" interface redis.Pipeliner links go-redis's cluster client, half a megabyte; one on *redis.Pipeline does not", limit)
	}
}
