package app

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueuedBytes is some thousands of lines. As much again may be on its way out.
	maxQueuedBytes = 512 << 10
	// flushTimeout is how long an exit waits for the log's reader.
	flushTimeout = time.Second
)

// logQueue stands between those who log and a reader that may have stopped. Its Write never waits.
type logQueue struct {
	out io.Writer
	// notice returns the line that stands in for dropped ones.
	notice  func(lines uint64) []byte
	dropped atomic.Uint64
	wake    chan struct{}
	done    chan struct{}

	mu    sync.Mutex
	lines [][]byte
	size  int
	// gap counts the lines dropped after the last of lines. None is queued behind it, so its notice is in its place.
	gap    uint64
	closed bool
	// writing says that some lines have left the queue and are not yet out.
	writing bool
}

func newLogQueue(out io.Writer, notice func(lines uint64) []byte) *logQueue {
	q := &logQueue{out: out, notice: notice, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go q.run()
	return q
}

// Write takes one whole line.
func (q *logQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	if q.gap > 0 || q.size+len(line) > maxQueuedBytes {
		q.gap++
		q.dropped.Add(1)
	} else {
		q.lines, q.size = append(q.lines, bytes.Clone(line)), q.size+len(line)
	}
	q.mu.Unlock()
	q.nudge()
	return len(line), nil
}

func (q *logQueue) nudge() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *logQueue) run() {
	defer close(q.done)
	var unsaid uint64
	sayDropped := func() {
		if unsaid > 0 && q.send(q.notice(unsaid)) {
			unsaid = 0
		}
	}
	for range q.wake {
		q.mu.Lock()
		lines, gap, closed := q.lines, q.gap, q.closed
		q.lines, q.size, q.gap, q.writing = nil, 0, 0, true
		q.mu.Unlock()
		// One write for each, so that a pipe shared with others keeps a line whole.
		for _, line := range lines {
			sayDropped()
			if !q.send(line) {
				unsaid++
				q.dropped.Add(1)
			}
		}
		unsaid += gap
		sayDropped()
		if closed {
			return
		}
		q.mu.Lock()
		q.writing = false
		q.mu.Unlock()
	}
}

// flush waits a little for what is queued to be written.
func (q *logQueue) flush() {
	for began := time.Now(); q.busy() && time.Since(began) < flushTimeout/10; {
		time.Sleep(time.Millisecond)
	}
}

func (q *logQueue) busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.writing || len(q.lines) > 0
}

func (q *logQueue) send(line []byte) bool {
	_, err := q.out.Write(line)
	return err == nil
}

// close writes what is queued. A write that is still blocked at the deadline ends with the process.
func (q *logQueue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.nudge()
	select {
	case <-q.done:
	case <-time.After(flushTimeout):
	}
}
