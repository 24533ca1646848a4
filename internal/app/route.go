package app

import (
	"net"
	"time"

	"github.com/baton/baton/proxy"
	"github.com/baton/baton/sentinel"
)

func masterRoute(s *sentinel.Snapshot, _ time.Time) proxy.Route {
	var route proxy.Route
	switch s.Gate {
	case sentinel.Open:
		route.Gate = proxy.Open
	case sentinel.Finishing:
		route.Gate = proxy.Finishing
	case sentinel.Held:
		route.Gate = proxy.Held
	case sentinel.Sealed:
		route.Gate = proxy.Sealed
	}
	if s.Master != nil {
		master := target(s.Master)
		master.Inherits = s.Inherits
		route.Targets = []proxy.Target{master}
	}
	if s.State == sentinel.Down {
		route.Refusal = s.Reason
	}
	return route
}

// replicaPatience lets a replica that has just been given a new master catch up.
const replicaPatience = 2 * time.Second

// replicaRouter remembers when there was last a replica, or a failover that might bring one.
type replicaRouter struct{ hopefulAt time.Time }

func (r *replicaRouter) route(s *sentinel.Snapshot, now time.Time) proxy.Route {
	route := proxy.Route{Gate: proxy.Open}
	for _, n := range s.Nodes {
		if n.Linked {
			route.Targets = append(route.Targets, target(&n))
		}
	}
	switch {
	case len(route.Targets) > 0 || s.State == sentinel.Starting || s.State == sentinel.Holding:
		r.hopefulAt = now
	case s.State == sentinel.Down:
		route.Refusal = "no replica is linked to a master: " + s.Reason
	case now.Sub(r.hopefulAt) > replicaPatience:
		route.Refusal = "no replica is linked to the master and loaded" + replicaFault(s.Nodes)
	}
	return route
}

// replicaFault names a node that may well be linked, but that baton cannot ask.
func replicaFault(nodes []sentinel.Node) string {
	for _, n := range nodes {
		if n.Role != sentinel.RoleMaster && n.Error != "" {
			return ", as far as baton can see: " + n.Name + ": " + n.Error
		}
	}
	return ""
}

func target(n *sentinel.Node) proxy.Target {
	host, _, _ := net.SplitHostPort(n.Name)
	return proxy.Target{ID: n.ID, Addr: n.Addr, Host: host, CheckedAt: n.CheckedAt}
}
