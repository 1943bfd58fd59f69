// Package zookeeper tests what only a real ZooKeeper shows: ACLs, TLS, restarts and limits.
package zookeeper
