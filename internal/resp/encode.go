package resp

import (
	"fmt"
	"strings"
)

// AppendRequest appends words to b as one request.
func AppendRequest(b []byte, words ...string) []byte {
	b = fmt.Appendf(b, "*%d\r\n", len(words))
	for _, word := range words {
		b = fmt.Appendf(b, "$%d\r\n%s\r\n", len(word), word)
	}
	return b
}

// Error returns text as one error reply, whatever line breaks it holds.
func Error(text string) []byte {
	return []byte("-" + strings.Join(strings.Fields(text), " ") + "\r\n")
}
