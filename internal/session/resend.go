package session

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton/baton/internal/resp"
)

const (
	// maxCopy bounds the requests that are kept in case they must be sent again.
	maxCopy = 8 << 10
	// minBlock is what is left of a timeout that has passed. Some Redis versions round a shorter one to zero, which is for ever.
	minBlock = 10 * time.Millisecond
	// inlineSpace parts the words of an inline request.
	inlineSpace = " \t\r\n"
)

// requestCopy is all the requests that are owed a reply. It is kept only while none of them has had
// an answer other than a refusal, and while each is of a kind for which that proves that it did not run.
type requestCopy struct {
	bytes []byte
	// before is the count of requests sent before these.
	before uint32
	// blocking says that it is a single command that may block. blockedAt is when that was first sent.
	blocking  bool
	blockedAt time.Time
}

// copyRequests takes bytes that have yet to be scanned.
func (v *conversation) copyRequests(p []byte) {
	if v.copy == nil {
		if v.owed() || v.underWay() || v.subscribed() || len(p) > maxCopy || v.shared == nil {
			return
		}
		v.copy = v.shared.takeCopy()
		v.copy.before = v.sent
	}
	if len(v.copy.bytes)+len(p) > maxCopy {
		v.dropCopy()
		return
	}
	v.copy.bytes = append(v.copy.bytes, p...)
}

func (s *Shared) takeCopy() *requestCopy {
	last := len(s.spareCopies) - 1
	if last < 0 {
		return new(requestCopy)
	}
	spare := s.spareCopies[last]
	s.spareCopies, s.fewestSpare = s.spareCopies[:last], min(s.fewestSpare, last)
	return spare
}

func (v *conversation) dropCopy() {
	if v.copy != nil {
		*v.copy = requestCopy{bytes: v.copy.bytes[:0]}
		v.shared.spareCopies, v.copy = append(v.shared.spareCopies, v.copy), nil
	}
}

// copied notes the kind of a request that is in the copy.
func (v *conversation) copied(command resp.Command) {
	switch {
	case v.copy.blocking:
		v.dropCopy()
	case command == resp.Blocking && v.sent == v.copy.before+1:
		v.copy.blocking = true
	case command != resp.Ordinary && command != resp.Read && command != resp.Ping:
		v.dropCopy()
	}
}

// again returns the requests to send to another server, or nil if they would not mean there what they did.
func (c *requestCopy) again(now time.Time) []byte {
	if !c.blocking {
		return bytes.Clone(c.bytes)
	}
	request := bytes.TrimLeft(c.bytes, inlineSpace)
	words, rest := resp.Split(request)
	if request[0] != '*' && !bytes.ContainsAny(request, "\"'\x00\v\f") {
		words, rest = strings.FieldsFunc(string(request), func(r rune) bool { return strings.ContainsRune(inlineSpace, r) }), nil
	}
	if len(words) < 2 || len(rest) > 0 {
		return nil
	}
	at, unit := len(words)-1, time.Second
	switch name := strings.ToLower(words[0]); name {
	case "blmpop", "bzmpop":
		at = 1
	case "xread", "xreadgroup":
		// These ids mean the stream's end as it is when the command arrives, which by now may be further on.
		if slices.Contains(words, "$") || slices.Contains(words, "+") {
			return nil
		}
		at, unit = blockOption(words), time.Millisecond
	}
	if at > 0 {
		timeout, err := strconv.ParseFloat(words[at], 64)
		if err != nil {
			return nil
		}
		if timeout > 0 {
			left := max(timeout*float64(unit)-float64(now.Sub(c.blockedAt)), float64(minBlock))
			words[at] = strconv.FormatFloat(left/float64(unit), 'f', map[time.Duration]int{time.Second: 3}[unit], 64)
		}
	}
	return resp.AppendRequest(nil, words...)
}

// blockOption returns where XREAD's or XREADGROUP's timeout is, or zero. Of several, Redis takes the last.
func blockOption(words []string) (at int) {
	for i := 1; i+1 < len(words) && !strings.EqualFold(words[i], "streams"); i++ {
		switch strings.ToLower(words[i]) {
		case "block":
			at = i + 1
		case "group":
			i += 2
		}
	}
	return at
}
