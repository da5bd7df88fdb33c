// Package operator tests the operator as a process, against an API server with a pretended node. What needs real
// pods, volumes or the garbage collector is in test/e2e.
package operator
