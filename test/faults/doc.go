// Package faults runs producers and a consumer group on the local node while it kills, freezes and
// cuts off daemons and destroys their volumes, and then checks everything that the clients saw. Run
// it with make faults.
package faults
