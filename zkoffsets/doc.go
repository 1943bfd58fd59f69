// Package zkoffsets keeps a consumer group's offsets in ZooKeeper, in the nodes
// and the format of the JVM consumer: /consumers/GROUP/offsets/TOPIC/PARTITION
// holds the next offset to read, in decimal.
//
// [ReadExport] and [WriteExport] handle the files of Kafka's ExportZkOffsets and
// ImportZkOffsets tools. [Store] is the connector's side of the nodes;
// applications reach it through the connector's Commit and Committed.
package zkoffsets
