package app

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	"github.com/baton/baton/internal/haproxycfg"
)

// admitting closes the clients that an HTTP port does not admit, before they can take another's place.
type admitting struct {
	net.Listener
	admits func(netip.Addr) bool
}

func (l admitting) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if client, ok := conn.RemoteAddr().(*net.TCPAddr); ok && l.admits(client.AddrPort().Addr()) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// loggedIn compares digests, and all of them, so that its time tells nothing of a name, a password or their lengths.
func loggedIn(r *http.Request, users []haproxycfg.User) bool {
	name, password, sent := r.BasicAuth()
	given, matches := sha256.Sum256([]byte(name+":"+password)), 0
	for _, user := range users {
		wanted := sha256.Sum256([]byte(user.Name + ":" + user.Password))
		matches |= subtle.ConstantTimeCompare(given[:], wanted[:])
	}
	return sent && matches == 1
}

func challenge(w http.ResponseWriter, realm string) {
	w.Header().Set("WWW-Authenticate", "Basic realm="+strconv.Quote(cmp.Or(realm, "baton")))
	http.Error(w, "this needs a user and a password", http.StatusUnauthorized)
}

// codeOnly leaves out an answer's body.
type codeOnly struct{ http.ResponseWriter }

func (codeOnly) Write(body []byte) (int, error) { return len(body), nil }
