package resident

import (
	"bytes"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unsafe"
)

func TestOnlyWhatTheFileCanRestoreIsReleased(t *testing.T) {
	const code = "00400000-00a63000 r-xp 00000000 fe:00 17    /opt/my tools/baton\nRss:  64 kB\nAnonymous:  0 kB\nAnonHugePages:  0 kB\nSwap:  0 kB\nVmFlags: rd ex\n"
	for _, c := range []struct {
		name, old, new string
		want           bool
	}{
		{"code", "", "", true},
		{"constants", "r-xp", "r--p", true},
		{"variables", "r-xp", "rw-p", false},
		{"relocated", "Anonymous:  0", "Anonymous:  4", false},
		{"relocated and swapped out", "Swap:  0", "Swap:  4", false},
		{"a kernel that does not say", "Anonymous:", "Other:", false},
		{"unpacked into memory", "/opt/my tools/baton", "", false},
		{"an emulator's own", "/opt/my tools/baton", "/usr/bin/qemu", false},
		{"at an emulator's address", "00400000-00a63000", "70400000-70a63000", false},
	} {
		all := parseMappings(strings.Replace(code, c.old, c.new, 1))
		if len(all) != 1 || all[0].releasable("/opt/my tools/baton", 0x500000) != c.want || all[0].releasable("", 0x500000) {
			t.Errorf("%s: got %+v", c.name, all)
		}
	}
}

func residentCodeKiB(t *testing.T) int {
	smaps, err := os.ReadFile("/proc/self/smaps")
	match := regexp.MustCompile(`(?s) r-xp .*?Rss: +(\d+)`).FindSubmatch(smaps)
	if err != nil || match == nil {
		t.Fatal(err, string(smaps))
	}
	kib, _ := strconv.Atoi(string(match[1]))
	return kib
}

func TestCodeLeavesMemoryAndComesBackTheSame(t *testing.T) {
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var code []byte
	for _, m := range parseMappings(string(smaps)) {
		if at := reflect.ValueOf(Release).UnsafePointer(); m.start <= uintptr(at) && uintptr(at) < m.end {
			code = unsafe.Slice((*byte)(unsafe.Add(at, -int(uintptr(at)-m.start))), m.end-m.start)
		}
	}
	original := bytes.Clone(code)
	before := residentCodeKiB(t)
	Release()
	if after := residentCodeKiB(t); after >= before || !bytes.Equal(code, original) {
		t.Errorf("%d KiB became %d; the code is the same: %v", before, after, bytes.Equal(code, original))
	}
}
