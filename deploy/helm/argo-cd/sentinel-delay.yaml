# Keeps a deleted pod's Sentinel alive to lead the failover that Redis's preStop hook
# asks it for. 15 s covers a full resync's 5 s delay, and is within the 60 s of grace.
redis-ha:
  sentinel:
    lifecycle:
      preStop:
        exec:
          command: [sleep, "15"]
