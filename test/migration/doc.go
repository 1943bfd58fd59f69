// Package migration walks the runbook, and its mishaps, on a real 1.1.1 broker.
package migration
