package wire

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// unreadCounter asks the kernel how many bytes wait in a socket. The answer is
// a hint, so every failure counts as none.
type unreadCounter struct {
	socket syscall.RawConn
	// ask is made once, so that count does not allocate.
	ask   func(fd uintptr)
	bytes int
}

func (u *unreadCounter) init(conn syscall.Conn) {
	socket, err := conn.SyscallConn()
	if err != nil {
		return
	}
	u.socket = socket
	u.ask = func(fd uintptr) {
		if bytes, err := unix.IoctlGetInt(int(fd), ioctlUnread); err == nil {
			u.bytes = bytes
		}
	}
}

func (u *unreadCounter) count() int {
	u.bytes = 0
	if u.socket == nil || u.socket.Control(u.ask) != nil {
		return 0
	}
	return u.bytes
}
