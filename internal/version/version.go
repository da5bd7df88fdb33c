// Package version names the release that a program was built from.
package version

// release is set by the linker.
var release = "devel"

// String returns the release's name, or "devel" for a plain go build.
func String() string { return release }
