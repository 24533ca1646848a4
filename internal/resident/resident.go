// Package resident keeps the parts of the program that only its start uses out of its resident memory.
package resident

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapping is an entry of /proc/self/smaps.
type mapping struct {
	start, end  uintptr
	permissions string
	path        string
	// clean is true if no page differs from the file, as one with a relocation or a breakpoint does.
	clean bool
}

// Release unmaps the program's code and constants, nearly all of which the start has brought in.
// They stay in the page cache, and those that are used come back without I/O. A failure only leaves them mapped.
func Release() {
	smaps, _ := os.ReadFile("/proc/self/smaps")
	program, _ := os.Readlink("/proc/self/exe")
	code, constant := reflect.ValueOf(Release).Pointer(), uintptr(unsafe.Pointer(unsafe.StringData("baton")))
	for _, m := range parseMappings(string(smaps)) {
		if m.releasable(program, code) || m.releasable(program, constant) {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
		}
	}
}

// releasable is true only where the file has every byte, since anything else would be lost.
// The address guards against an emulator, whose smaps may give its own addresses.
func (m mapping) releasable(program string, address uintptr) bool {
	return m.path == program && m.path != "" && m.clean && !strings.Contains(m.permissions, "w") && m.start <= address && address < m.end
}

func parseMappings(smaps string) (all []mapping) {
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			m := mapping{permissions: fields[1]}
			if _, err := fmt.Sscanf(fields[0], "%x-%x", &m.start, &m.end); err == nil && strings.Contains(line, "/") {
				m.path = strings.TrimSuffix(line[strings.Index(line, "/"):], "\n")
			}
			all = append(all, m)
		case len(all) == 0:
		case fields[0] == "Anonymous:":
			all[len(all)-1].clean = fields[1] == "0"
		case fields[0] == "Swap:" && fields[1] != "0": // it follows Anonymous
			all[len(all)-1].clean = false
		}
	}
	return all
}
