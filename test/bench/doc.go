// Package bench measures Cordwood beside Apache Kafka, and what a Topic costs. docs/performance.md gives the method.
package bench
