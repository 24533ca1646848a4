package test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

const (
	spacedPassword = "two words"
	nobody         = "nobody"
)

// front is where one proxy listens.
type front struct {
	ip, socket string
	// names has a name for the run id of each server.
	names map[string]string
}

func (f front) dial(port, source string) (net.Conn, error) {
	if port == "socket" {
		return net.DialTimeout("unix", f.socket, patience)
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(cmp.Or(source, "127.0.0.1"))}, Timeout: patience}
	return dialer.Dial("tcp", net.JoinHostPort(f.ip, port))
}

// reach answers one key of fileForm.reached.
func (f front) reach(question string) string {
	question, user, _ := strings.Cut(question, " as ")
	question, source, _ := strings.Cut(question, " from ")
	port, path, isPage := strings.Cut(question, "/")
	if isPage {
		return f.fetch(port, path, source, user)
	}
	// The connections stay open, so that each server in turn gets one.
	reached := map[string]bool{}
	for range 6 {
		conn, err := f.dial(port, source)
		if err != nil {
			return nobody
		}
		defer conn.Close()
		reached[f.ask(conn)] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(reached)), " ")
}

func (f front) ask(conn net.Conn) string {
	conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "%s%s", testbed.Encode("AUTH", spacedPassword), testbed.Encode("INFO", "server"))
	heard := nobody
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		heard = lines.Text()
		if id, found := strings.CutPrefix(heard, "run_id:"); found {
			return f.names[id]
		}
	}
	return heard
}

func (f front) fetch(port, path, source, user string) string {
	request, err := http.NewRequest(http.MethodGet, "http://"+f.ip+"/"+path, nil)
	if err != nil {
		return err.Error()
	}
	if name, password, found := strings.Cut(user, ":"); found {
		request.SetBasicAuth(name, password)
	}
	dial := func(context.Context, string, string) (net.Conn, error) { return f.dial(port, source) }
	response, err := (&http.Client{Timeout: patience, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return nobody
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusForbidden {
		return nobody
	}
	return strconv.Itoa(response.StatusCode)
}

func TestAFileMeansTheSameToHAProxyAndToBaton(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{FixedPorts: true, Password: spacedPassword, DownAfter: time.Minute})
	dns := testbed.StartDNS(t)
	env, names := []string{"SECRET=" + spacedPassword, "DNS=" + dns.Addr()}, map[string]string{}
	runID := func(s *testbed.Server) string {
		_, rest, _ := strings.Cut(s.Dial().Must("INFO", "server").Text, "run_id:")
		return strings.Fields(rest)[0]
	}
	var targets []string
	for i, letter := range []string{"A", "B", "C"} {
		node, sentinel, host := cluster.Nodes[i], cluster.Sentinels[i], strings.ToLower(letter)+".baton.test"
		env = append(env, letter+"="+node.IP, "S"+letter+"="+sentinel.IP)
		names[runID(node)], names[runID(sentinel)] = strings.ToLower(letter), "sentinel"
		dns.Set(host, ip(node.IP))
		targets = append(targets, host+":6379")
	}
	dns.Set("nodes.baton.test", ip(cluster.Nodes[0].IP), ip(cluster.Nodes[1].IP), ip(cluster.Nodes[2].IP))
	dns.SetSRV("_redis._tcp.baton.test", targets...)
	defaults := testbed.WriteFile(t, "defaults.cfg", "global\n maxconn 200\ndefaults base\n mode tcp\n timeout connect 20s\n timeout client 1m\n timeout server 1m\n"+
		" timeout check 500ms\n default-server inter 500ms fastinter 50ms fall 1 rise 1\n")

	for name, form := range fileForms() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directory := filepath.Dir(testbed.WriteFile(t, "haproxy.cfg", form.text))
			// A test's own directory is too long for a socket's name.
			sockets, err := os.MkdirTemp("", "forms")
			check(t, err)
			t.Cleanup(func() { os.RemoveAll(sockets) })
			fronts := map[string]front{}
			for _, program := range []string{"haproxy", "baton"} {
				f := front{testbed.FreeIP(t), filepath.Join(sockets, program), names}
				args, env := []string{"-f", defaults, "-f", directory}, slices.Concat(env, []string{"FRONT=" + f.ip, "SOCKET=" + f.socket})
				fronts[program] = f
				if program == "haproxy" {
					testbed.RunHAProxy(t, testbed.Command{Args: args, Env: env})
				} else {
					testbed.LaunchBaton(t, testbed.BatonOptions{Args: args, Env: env})
				}
			}
			// Until its first checks, HAProxy takes every server to be up.
			for program, f := range fronts {
				testbed.Eventually(t, patience, func() error {
					// Those who get in are tried first, since a port that is not yet open turns everyone away.
					for _, turnedAway := range []bool{false, true} {
						for question, want := range form.reached {
							if (want == nobody) != turnedAway {
								continue
							}
							if got := f.reach(question); got != want {
								return fmt.Errorf("%s: %s reaches %q, want %q", program, question, got, want)
							}
						}
					}
					return nil
				})
			}
		})
	}
}

func TestBothVerifyTheNameThatIsSent(t *testing.T) {
	t.Parallel()
	options := single()
	options.Authority = testbed.NewAuthority(t)
	options.Certificate = options.Authority.Issue(t, time.Hour, serviceName)
	node := testbed.StartCluster(t, options).Nodes[0]
	path := testbed.WriteFile(t, "haproxy.cfg", roleSection("cache", "${FRONT}", "master", fmt.Sprintf(
		"%s ssl ca-file %s crt %s sni str(%s) check-sni %[4]s verifyhost other.baton.test",
		checkedServers(node), options.Authority.File, options.Certificate.Bundle, serviceName)))
	fronts := []string{testbed.FreeAddr(t), testbed.FreeAddr(t)}
	testbed.RunHAProxy(t, testbed.Command{Args: []string{"-n", "200", "-f", path}, Env: []string{"FRONT=" + fronts[0]}})
	testbed.LaunchBaton(t, testbed.BatonOptions{Args: []string{"-f", path}, Env: []string{"FRONT=" + fronts[1]}})
	for _, address := range fronts {
		ip, port, _ := net.SplitHostPort(address)
		f := front{ip: ip, names: map[string]string{node.Info("run_id"): "a"}}
		until(t, address+" leads to the node", func() bool { return f.reach(port) == "a" })
	}
}

func TestAFilesTemplateIsFollowedAsDNSChanges(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]string{"addresses": "nodes.baton.test:6379", "SRV records": "_redis._tcp.baton.test"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dns := testbed.StartDNS(t)
			publish := func() *testbed.Server {
				node := testbed.StartRedis(t, testbed.RedisOptions{Host: testbed.FreeIP(t), Port: 6379})
				dns.Set("nodes.baton.test", ip(node.IP))
				dns.Set(node.IP+".baton.test", ip(node.IP))
				dns.SetSRV("_redis._tcp.baton.test", node.IP+".baton.test:6379")
				return node
			}
			first, listen := publish(), testbed.FreeAddr(t)
			path := testbed.WriteFile(t, "haproxy.cfg", roleSection("cache", listen, "master", "server-template n 3 "+server+" check"))
			b := ready(startWith(t, "-f", path, "--listen", listen, "--dns-server", dns.Addr()))
			expectOn(t, b.Dial(), first)
			next := publish()
			until(t, "only the new node is watched", func() bool {
				s := status(t, b)
				return s.State == "serving" && len(s.Nodes) == 1 && strings.HasPrefix(s.Nodes[0].Address.String(), next.IP)
			})
			expectOn(t, b.Dial(), next)
		})
	}
}

func TestCheckingAFilePrintsNoPartOfAPassword(t *testing.T) {
	t.Parallel()
	path := testbed.WriteFile(t, "haproxy.cfg", `listen cache
 bind 127.0.0.1:7000
 tcp-check send 'AUTH "quince medlar" '\r\nROLE\r\n
 tcp-check expect string master
 server a 127.0.0.1:1 check inter 1s
listen page
 bind 127.0.0.1:7001
 stats auth ops:damson
`)
	code, output := testbed.RunBaton(t, testbed.BatonOptions{Args: []string{"-c", "-f", path}})
	contains(t, output, "127.0.0.1:7000 leads to the master", "ignored: server inter", "Configuration is valid")
	if code != 0 || slices.ContainsFunc(words("quince medlar damson"), func(part string) bool { return strings.Contains(output, part) }) {
		t.Errorf("exit %d, %q", code, output)
	}
}
