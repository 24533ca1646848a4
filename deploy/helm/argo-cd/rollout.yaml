# Three proxies that may not share a node leave no room for a fourth on three
# nodes, and the default of 25% rounds down to none that may be stopped first.
redis-ha:
  haproxy:
    deploymentStrategy:
      type: RollingUpdate
      rollingUpdate:
        maxUnavailable: 1
