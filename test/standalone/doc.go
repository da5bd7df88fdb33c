// Package standalone tests `storaged serve` as a process: killed, restarted and limited.
package standalone
