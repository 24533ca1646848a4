package proxy

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bufferSize = 64 << 10
	// maxLentBuffers is how many slow destinations of one loop may each keep a whole
	// buffer. Past it, reads shrink to smallRead, which bounds what the rest keep.
	maxLentBuffers = 64
	smallRead      = 4 << 10

	pipeSize = 1 << 20
	// minPipeSize is where splicing stops paying. The kernel hands out smaller
	// pipes once the user's budget (fs.pipe-user-pages-soft) is spent.
	minPipeSize = 64 << 10
	// pipeRetry paces attempts to make a pipe after one failed.
	pipeRetry = time.Second
)

type pipe struct{ out, in int }

func (p *pipe) close() {
	_ = unix.Close(p.out)
	_ = unix.Close(p.in)
}

// parked is bytes that were read and that their destination has not taken: in
// memory or in a pipe, never both.
type parked struct {
	bytes  []byte
	buffer *[bufferSize]byte // what bytes lies in, if it is lent from the pool
	pipe   *pipe
	inPipe int
}

// pool lends one loop's buffers and pipes for as long as bytes are under way.
type pool struct {
	// buffer is what the loop reads into next.
	buffer       *[bufferSize]byte
	spareBuffers []*[bufferSize]byte
	lentBuffers  int

	sparePipes      []*pipe
	pipes, maxPipes int
	noPipeUntil     time.Time
	// lentLately keeps the spares from being given back between two transfers.
	lentLately bool
}

func (p *pool) readBuffer() []byte {
	if p.lentBuffers >= maxLentBuffers {
		return p.buffer[:smallRead]
	}
	return p.buffer[:]
}

// park keeps rest, which lies in the read buffer.
func (p *pool) park(rest []byte) parked {
	if len(rest) <= smallRead {
		return parked{bytes: bytes.Clone(rest)}
	}
	kept := parked{bytes: rest, buffer: p.buffer}
	p.lentBuffers++
	p.lentLately = true
	if last := len(p.spareBuffers) - 1; last >= 0 {
		p.buffer, p.spareBuffers = p.spareBuffers[last], p.spareBuffers[:last]
	} else {
		p.buffer = new([bufferSize]byte)
	}
	return kept
}

// borrowPipe returns nil if no useful pipe is to be had.
func (p *pool) borrowPipe(now time.Time) *pipe {
	p.lentLately = true
	if last := len(p.sparePipes) - 1; last >= 0 {
		spare := p.sparePipes[last]
		p.sparePipes = p.sparePipes[:last]
		return spare
	}
	if p.pipes >= p.maxPipes || now.Before(p.noPipeUntil) {
		return nil
	}
	made := newPipe()
	if made == nil {
		p.noPipeUntil = now.Add(pipeRetry)
		return nil
	}
	p.pipes++
	return made
}

func newPipe() *pipe {
	var fds [2]int
	if unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	made := &pipe{out: fds[0], in: fds[1]}
	_, _ = unix.FcntlInt(uintptr(made.in), unix.F_SETPIPE_SZ, pipeSize) // a refusal leaves the default size
	if size, _ := unix.FcntlInt(uintptr(made.in), unix.F_GETPIPE_SZ, 0); size < minPipeSize {
		made.close()
		return nil
	}
	return made
}

// release takes back what was lent, and discards any bytes still parked.
func (p *pool) release(k *parked) {
	switch {
	case k.buffer != nil:
		p.lentBuffers--
		p.spareBuffers = append(p.spareBuffers, k.buffer)
	case k.pipe != nil && k.inPipe == 0:
		p.sparePipes = append(p.sparePipes, k.pipe)
	case k.pipe != nil:
		k.pipe.close() // its bytes must never reach another client
		p.pipes--
	}
	*k = parked{}
}

// trim gives back the spares if nothing was lent since the last call.
func (p *pool) trim() {
	if !p.lentLately {
		p.dropSpares()
	}
	p.lentLately = false
}

func (p *pool) dropSpares() {
	for _, spare := range p.sparePipes {
		spare.close()
	}
	p.pipes -= len(p.sparePipes)
	p.sparePipes, p.spareBuffers = nil, nil
}
