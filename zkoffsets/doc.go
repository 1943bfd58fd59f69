// Package zkoffsets keeps a consumer group's offsets in ZooKeeper, in the nodes
// and the format of the JVM consumer: /consumers/GROUP/offsets/TOPIC/PARTITION
// holds the next offset to read, in decimal.
//
// [ReadExport] and [WriteExport] handle the files of Kafka's ExportZkOffsets and
// ImportZkOffsets tools.
package zkoffsets
