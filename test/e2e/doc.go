// Package e2e tests the operator, the daemons and the plugin together on the local node. Run it with make e2e.
//
// Each test has a namespace of its own and runs in parallel, except one that stops something shared.
package e2e
