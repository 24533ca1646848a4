package sentinel

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton/baton/internal/address"
)

// fields is the text of an INFO, or one entry of a SENTINEL listing.
type fields map[string]string

func parseInfo(sections ...string) fields {
	f := fields{}
	for _, section := range sections {
		for line := range strings.Lines(section) {
			if key, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
				f[key] = value
			}
		}
	}
	return f
}

// number is zero for a field that is absent.
func (f fields) number(key string) int64 {
	n, _ := strconv.ParseInt(f[key], 10, 64)
	return n
}

// text is bounded and valid UTF-8, and does not keep the whole reply alive.
func (f fields) text(key string) string {
	const maxText = 128
	return strings.Clone(strings.ToValidUTF8(f[key][:min(len(f[key]), maxText)], "?"))
}

func (f fields) flagged(flag string) bool {
	return slices.Contains(strings.Split(f["flags"], ","), flag)
}

// isSentinel reads INFO server, where Valkey may use its own name for the field.
func (f fields) isSentinel() bool {
	return f["redis_mode"] == "sentinel" || f["server_mode"] == "sentinel"
}

// parseNode completes what INFO server said with INFO replication and persistence.
func parseNode(info nodeInfo, f fields, minReplicas int64) (nodeInfo, error) {
	if f["role"] != "master" && f["role"] != "slave" {
		return info, notRedis()
	}
	_, guarded := f["min_slaves_good_slaves"]
	good := f.number("min_slaves_good_slaves")
	info.isMaster = f["role"] == "master"
	info.loading = f.number("loading") != 0 || f.number("async_loading") != 0
	info.writable = !guarded || good >= minReplicas
	info.syncing = guarded && f.number("connected_slaves") > good
	info.linked = f["master_link_status"] == "up" && f.number("master_sync_in_progress") == 0
	info.position = position{f.text("master_replid"), f.number("master_repl_offset")}
	info.inherited = position{f.text("master_replid2"), f.number("second_repl_offset") - 1}
	return info, nil
}

// parseAnswer reads SENTINEL MASTER, GET-MASTER-ADDR-BY-NAME and REPLICAS. The
// address comes only from the second: during a failover the first pairs the old
// address with the new epoch.
func parseAnswer(group fields, hostPort []string, replicas []map[string]string) (answer, error) {
	epoch, err := strconv.ParseUint(group["config-epoch"], 10, 64)
	if err != nil || len(hostPort) != 2 {
		return answer{}, notRedis()
	}
	a := answer{
		epoch:     epoch,
		downAfter: time.Duration(group.number("down-after-milliseconds")) * time.Millisecond,
		quorum:    int(group.number("quorum")),
		peers:     int(group.number("num-other-sentinels")),
	}
	if a.master, err = address.New(hostPort[0], hostPort[1]); err != nil {
		return answer{}, fault{garbled, "it names a master that cannot be dialled: " + err.Error()}
	}
	// Once the two addresses differ, the flags are those of the old master.
	if listed, _ := address.New(group["ip"], group["port"]); listed == a.master {
		a.down = group.flagged("s_down")
		a.failover = attempt{stage: stageOf(group["failover-state"]), from: a.master}
	}
	// Sentinel never forgets a dead replica, so the living go first, in case there are too many.
	var dead []address.Address
	for _, entry := range replicas {
		replica, err := address.New(entry["ip"], entry["port"])
		if err != nil {
			continue
		}
		if fields(entry).flagged("promoted") {
			a.failover.candidate = replica
		}
		if fields(entry).flagged("s_down") {
			dead = append(dead, replica)
		} else {
			a.replicas = append(a.replicas, replica)
		}
	}
	a.replicas = append(a.replicas, dead...)
	a.replicas = a.replicas[:min(len(a.replicas), maxNodes)]
	return a, nil
}

func stageOf(failoverState string) stage {
	switch failoverState {
	case "", "none", "reconf_slaves", "reconf_replicas", "update_config":
		return idle
	case "wait_start", "select_slave", "select_replica":
		return announced
	}
	return selected
}

// parseEvent reads the two events that are acted on before a query can confirm
// them. Every other event is only a cue to ask.
func parseEvent(channel, payload, group string) (attempt, bool) {
	var news attempt
	var err error
	switch f := strings.Fields(payload); {
	case channel == "+try-failover" && len(f) == 4 && f[1] == group:
		news.stage = announced
		news.from, err = address.New(f[2], f[3])
	case channel == "+selected-slave" && len(f) == 8 && f[5] == group:
		news.stage = selected
		if news.from, err = address.New(f[6], f[7]); err == nil {
			news.candidate, err = address.New(f[2], f[3])
		}
	}
	return news, news.stage != idle && err == nil
}

func eventChannels() []string {
	return []string{
		"+try-failover", "+selected-slave", "+promoted-slave", "+switch-master", "+failover-end",
		"-failover-abort-not-elected", "-failover-abort-no-good-slave", "-failover-abort-slave-timeout",
		"+slave-reconf-done", "+convert-to-slave", "+reset-master", "+reboot", "+slave", "+sdown", "-sdown",
	}
}
