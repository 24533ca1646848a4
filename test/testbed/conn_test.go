package testbed_test

import (
	"testing"

	"github.com/baton/baton/test/testbed"
)

func TestConnReadsEachReplyType(t *testing.T) {
	t.Parallel()
	conn := testbed.StartRedis(t, testbed.RedisOptions{Config: []string{"enable-debug-command yes"}}).Dial()
	conn.Must("HELLO", "3")
	for kind, want := range map[string]string{
		"string":   "Hello World",
		"integer":  "12345",
		"null":     "(nil)",
		"true":     "t",
		"array":    "[0 1 2]",
		"set":      "[0 1 2]",
		"map":      "[0 f 1 t 2 f]",
		"attrib":   "Some real reply following the attribute",
		"verbatim": "txt:This is a verbatim\nstring",
	} {
		if got := conn.Must("DEBUG", "PROTOCOL", kind).String(); got != want {
			t.Errorf("%s: got %q, want %q", kind, got, want)
		}
	}
	if reply, err := conn.Do("NOSUCH"); err != nil || reply.Err() == nil {
		t.Errorf("an unknown command gave %v, %v; want an error reply", reply, err)
	}
}
