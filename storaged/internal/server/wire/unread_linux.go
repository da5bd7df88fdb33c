package wire

import "golang.org/x/sys/unix"

const ioctlUnread = unix.SIOCINQ
