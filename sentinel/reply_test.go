package sentinel

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/baton/baton/internal/address"
)

func TestLeaderAfterPromotionGivesTheNewAddressWithoutTheOldFlags(t *testing.T) {
	group := fields{"ip": "127.0.0.1", "port": "1", "config-epoch": "7", "flags": "master,s_down,failover_in_progress", "failover-state": "reconf_slaves"}
	a, err := parseAnswer(group, []string{"0:0:0:0:0:0:0:1", "2"}, nil)
	if err != nil || a.master != (address.Address{Host: "::1", Port: 2}) || a.epoch != 7 || a.down || a.failover.stage != idle {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestEventsOfThisGroupAreRead(t *testing.T) {
	news, ok := parseEvent("+selected-slave", "slave [::1]:2 ::1 2 @ g Redis-0 1", "g")
	if want := (attempt{stage: selected, from: at("redis-0"), candidate: address.Address{Host: "::1", Port: 2}}); !ok || news != want {
		t.Errorf("got %+v", news)
	}
	if _, ok := parseEvent("+try-failover", "master other g 1", "g"); ok {
		t.Error("another group's failover was taken")
	}
}

func FuzzEvents(f *testing.F) {
	f.Add("+try-failover", "master g 127.0.0.1 6379")
	f.Add("+selected-slave", "slave [::1]:2 ::1 2 @ g redis-0 1")
	f.Fuzz(func(t *testing.T, channel, payload string) {
		news, ok := parseEvent(channel, payload, "g")
		if !ok {
			return
		}
		if again, err := address.Parse(news.from.String(), 0); err != nil || again != news.from || !strings.Contains(payload, "g") {
			t.Errorf("%q gave %+v, which reads back as %v, %v", payload, news, again, err)
		}
	})
}

func TestErrorRepliesDoNotShowThePassword(t *testing.T) {
	for _, text := range []string{"ERR unknown command 'auth', with args beginning with: 'hunter", "ERR no such thing as hunter2"} {
		if f := classifyReply(text, []string{"hunter2"}); strings.Contains(f.text, "hunter") {
			t.Errorf("%q", f.text)
		}
	}
}

func TestGuardStopsHugeDeclarations(t *testing.T) {
	for _, reply := range []string{"*2000000000\r\n", "$2000000000\r\n", "%9000\r\n", "*9000\r\n*9000\r\n"} {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Write([]byte(reply))
			_ = far.Close()
		}()
		if n, err := (&guardedConn{Conn: near}).Read(make([]byte, 64)); n != 0 || !errors.Is(err, notRedis()) {
			t.Errorf("%q: %d bytes, %v", reply, n, err)
		}
	}
}
