package app

import (
	"fmt"
	"net"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// notify tells systemd, if that has asked to be told, as sd_notify(3) describes.
func (a *app) notify(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		conn.SetDeadline(time.Now().Add(time.Second))
		_, err = conn.Write([]byte(state))
	}
	if err != nil {
		a.log.Warn("systemd was not told of baton's state", zap.Error(err), zap.String("remedy", "check NOTIFY_SOCKET, and that the unit allows AF_UNIX"))
	}
}

// reloadingNotice has the time, which a unit of Type=notify-reload needs.
func reloadingNotice() string {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
	return fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d", now.Nano()/1000)
}
