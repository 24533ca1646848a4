package app

import (
	"github.com/baton/baton/proxy"
	"github.com/baton/baton/sentinel"
)

func masterRoute(s *sentinel.Snapshot) proxy.Route {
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

func target(n *sentinel.Node) proxy.Target {
	return proxy.Target{ID: n.ID, Addr: n.Addr, CheckedAt: n.CheckedAt}
}
