# Runs baton in HAProxy's place. It takes its settings from the same haproxy.cfg.
haproxy:
  image: {repository: ghcr.io/baton/baton, tag: v0.1.0}
