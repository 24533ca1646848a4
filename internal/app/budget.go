package app

const (
	// ownDescriptors is kept back for Sentinels, nodes, DNS, HTTP and the loops.
	ownDescriptors = 64
	// maxPipes of 1 MiB are half of what the kernel allows one user by default.
	maxPipes = 32
	// maxLoops is past what one Redis, which has one command thread, can keep busy.
	maxLoops = 4
)

// budget is how the open-files limit is shared out. Nothing is allocated from it.
type budget struct{ connections, pipes int }

func shareDescriptors(limit uint64, wanted, perConnection int) budget {
	pipes := min(limit/32, maxPipes)
	spare := limit - min(ownDescriptors, limit/2) - 2*pipes
	return budget{connections: int(max(min(spare/uint64(perConnection), uint64(wanted)), 1)), pipes: int(pipes)}
}
