// Package interop tests Cordwood against Apache Kafka, its tools and the mainstream clients.
// Run it with make interop.
package interop
