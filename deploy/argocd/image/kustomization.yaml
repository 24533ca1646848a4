# Runs baton in HAProxy's place. It takes its settings from the same haproxy.cfg.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - {name: public.ecr.aws/docker/library/haproxy, newName: ghcr.io/baton/baton, newTag: v0.1.0}
  - {name: ecr-public.aws.com/docker/library/haproxy, newName: ghcr.io/baton/baton, newTag: v0.1.0}
  - {name: haproxy, newName: ghcr.io/baton/baton, newTag: v0.1.0}
