package app

import (
	"slices"
	"time"

	"github.com/baton/baton/proxy"
	"github.com/baton/baton/route"
	"github.com/baton/baton/sentinel"
)

func masterRoute(s *sentinel.Snapshot, _ time.Time) proxy.Route { return route.Master(s) }

// replicaPatience lets a replica that has just been given a new master catch up.
const replicaPatience = 2 * time.Second

// replicaRouter counts its clients' wait from when there was last a replica, or a failover that might bring one.
type replicaRouter struct{ waitingSince time.Time }

func (r *replicaRouter) route(s *sentinel.Snapshot, now time.Time) proxy.Route {
	replicas := proxy.Route{Gate: proxy.Open}
	for _, n := range s.Nodes {
		if n.Linked && !n.AwaitsKill {
			replicas.Targets = append(replicas.Targets, route.Target(&n))
		}
	}
	switch {
	case len(replicas.Targets) > 0 || s.State == sentinel.Starting || s.State == sentinel.Holding ||
		slices.ContainsFunc(s.Nodes, func(n sentinel.Node) bool { return n.AwaitsKill }):
		r.waitingSince = now
	case s.State == sentinel.Down:
		replicas.Refusal = "no replica is linked to a master: " + s.Reason
	case now.Sub(r.waitingSince) > replicaPatience:
		replicas.Refusal = "no replica is linked to the master and loaded" + replicaFault(s.Nodes)
	}
	return replicas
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
