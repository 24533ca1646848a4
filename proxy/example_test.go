package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net"

	"github.com/baton/baton/proxy"
)

// A client keeps its connection while the route changes from one server to another.
func Example() {
	blue, green := startServer("blue"), startServer("green")
	defer blue.Close()
	defer green.Close()
	routeTo := func(server net.Listener) proxy.Route {
		addr := server.Addr().(*net.TCPAddr).AddrPort()
		return proxy.Route{Gate: proxy.Open, Targets: []proxy.Target{{ID: addr.String(), Addr: addr}}}
	}

	p, err := proxy.New(proxy.Config{Listen: []string{"127.0.0.1:0"}})
	if err != nil {
		log.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- p.Run(context.Background()) }()

	client, err := net.Dial("tcp", p.Addrs()[0].String())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	replies := bufio.NewScanner(client)
	for _, server := range []net.Listener{blue, green} {
		p.SetRoute(routeTo(server))
		fmt.Fprint(client, "PING\r\n")
		replies.Scan()
		fmt.Println(replies.Text())
	}
	fmt.Println("moved:", p.Stats().Moved)

	p.Drain()
	if err := <-ended; err != nil {
		log.Fatal(err)
	}
	// Output:
	// +blue
	// +green
	// moved: 1
}

// startServer stands in for Redis: it answers each line of one client with its name.
func startServer(name string) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			fmt.Fprintf(conn, "+%s\r\n", name)
		}
	}()
	return listener
}
