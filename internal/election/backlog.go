package election

import (
	"slices"
	"time"
)

// maxMarks is a quarter of a minute at the master's pace. Older ones are kept ever more thinly.
const maxMarks = 64

// mark says that a master had got as far as offset by a certain time.
type mark struct {
	offset int64
	by     time.Time
}

// Backlog is the writes that a replica is known to lack: the master had reported them before the replica
// was asked. The true figures are no smaller, and the gap between two polls adds nothing to them.
type Backlog struct {
	Bytes int64
	// Age is that of the oldest.
	Age time.Duration
}

// markProgress comes before the node is updated with info.
func (n *Node) markProgress(info Info, now time.Time) {
	if !info.IsMaster || info.Position.History != n.Position.History {
		n.marks = nil
	}
	if !info.IsMaster || len(n.marks) > 0 && n.marks[len(n.marks)-1].offset == info.Position.Offset {
		return
	}
	if len(n.marks) == maxMarks {
		for i := range maxMarks / 4 {
			n.marks[i] = n.marks[2*i]
		}
		n.marks = slices.Delete(n.marks, maxMarks/4, maxMarks/2)
	}
	n.marks = append(n.marks, mark{info.Position.Offset, now})
}

// Backlog is zero for a node that is not a linked replica.
func (v *View) Backlog(n *Node) (b Backlog) {
	if !v.Linked(n) {
		return b
	}
	for _, m := range slices.Backward(v.Node(v.Master.Address).marks) {
		if m.offset <= n.Position.Offset {
			break
		}
		if !m.by.After(n.askedAt) {
			b = Backlog{max(b.Bytes, m.offset-n.Position.Offset), n.askedAt.Sub(m.by)}
		}
	}
	return b
}
