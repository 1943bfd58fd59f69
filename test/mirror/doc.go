// Package mirror walks the road of docs/mirror.md on real servers, from Kafka
// 0.8.2.1 to 4.1.1.
package mirror
