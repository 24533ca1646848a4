package sim

import (
	"math"
	"slices"
)

// told is what has reached one baton, whatever its core made of that.
type told struct {
	// named is the master of the highest epoch that a Sentinel has answered with.
	named *node
	epoch uint64
	// replicas is the nodes whose last answer said so.
	replicas []*node
	// words has, for each epoch from 1, when word of that failover or a later one first came.
	words []moment
}

func (t *told) master(n *node, epoch uint64) {
	if epoch > t.epoch {
		t.named, t.epoch = n, epoch
	}
}

func (t *told) role(n *node, isMaster bool) {
	if at := slices.Index(t.replicas, n); at >= 0 && isMaster {
		t.replicas = slices.Delete(t.replicas, at, at+1)
	} else if at < 0 && !isMaster {
		t.replicas = append(t.replicas, n)
	}
}

func (t *told) failover(epoch uint64, now moment) {
	for uint64(len(t.words)) < epoch {
		t.words = append(t.words, now)
	}
}

func (t *told) wordOf(epoch uint64) moment {
	if uint64(len(t.words)) < epoch {
		return math.MaxInt64
	}
	return t.words[epoch-1]
}

// deposed forgets an epoch that has died with the only Sentinel that had it.
func (t *told) deposed(n *node) bool {
	if !slices.ContainsFunc(n.sentinels, func(s *sentinel) bool { return s.life == alive && s.configEpoch >= t.epoch }) {
		t.named, t.epoch = nil, 0
	}
	return t.named != n && t.epoch > n.epoch || slices.Contains(t.replicas, n)
}
