package session

import "github.com/baton/baton/internal/resp"

// expectation is what the reply to a replayed request must be.
type expectation uint8

const (
	mustSucceed expectation = iota
	mayFail
	// mayNotCompile may fail as a script with a syntax error does, and not as a forbidden one.
	mayNotCompile
	// mustFollowAtOnce must succeed, with no push since the reply before.
	mustFollowAtOnce
)

// replay rebuilds a client's state on a new link. The client must not see the replies.
type replay struct {
	unsent   []byte
	replies  resp.Replies
	expected []expectation
	// pushes says that some are to be expected, and ignored.
	pushes bool
}

func (r *replay) add(request []byte, reply expectation) {
	r.unsent, r.expected = append(r.unsent, request...), append(r.expected, reply)
}

func (r *replay) done() bool { return len(r.expected) == 0 }

// swallow consumes p up to the last reply, and reports whether all is well so far.
func (r *replay) swallow(p []byte) (taken int, ok bool) {
	for taken < len(p) && !r.done() {
		n, progress := r.replies.Scan(p[taken:])
		taken += n
		switch expected := r.expected[0]; {
		case progress == resp.Unknown || r.replies.Push() && (!r.pushes || expected == mustFollowAtOnce):
			return taken, false
		case progress == resp.Partial || r.replies.Push():
		case r.replies.Failed() && expected != mayFail && (expected != mayNotCompile || !r.replies.FailedWith("ERR")):
			return taken, false
		default:
			r.expected = r.expected[1:]
		}
	}
	return taken, taken == len(p) || r.pushes
}
