// Package process reads what a Linux process has used.
package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// tick is the unit of the times in /proc, on every architecture.
const tick = 10 * time.Millisecond

// Usage is a process's use of the machine. Memory is in bytes.
type Usage struct {
	// CPU is user and system time together.
	CPU                    time.Duration
	Resident, PeakResident int64
	// Anonymous is the part of Resident that no other process can share.
	Anonymous int64
	Threads   int64
}

// Read returns what a process has used so far.
func Read(t testing.TB, pid int) Usage {
	t.Helper()
	file := func(name string) string {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	number := func(text string) int64 {
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			t.Fatalf("process %d: %v", pid, err)
		}
		return value
	}
	stat, status := file("stat"), file("status")
	field := func(name string) int64 {
		_, rest, _ := strings.Cut(status, "\n"+name+":")
		value, _, _ := strings.Cut(strings.TrimSpace(rest), "\n")
		return number(strings.TrimSuffix(value, " kB"))
	}
	afterName := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	return Usage{
		CPU:      time.Duration(number(afterName[11])+number(afterName[12])) * tick,
		Resident: field("VmRSS") << 10, PeakResident: field("VmHWM") << 10, Anonymous: field("RssAnon") << 10, Threads: field("Threads"),
	}
}
