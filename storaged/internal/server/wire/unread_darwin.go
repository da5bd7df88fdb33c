package wire

// ioctlUnread is FIONREAD, which x/sys/unix does not name on macOS.
const ioctlUnread = 0x4004667f
