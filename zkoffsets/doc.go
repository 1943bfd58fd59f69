// Package zkoffsets reads and writes a consumer group's offsets in ZooKeeper
// without joining the group, as a batch or Spark-style job does. It uses the JVM
// consumer's nodes: /consumers/GROUP/offsets/TOPIC/PARTITION holds the next offset
// to read, in decimal. So monitors see the job's progress, and a consumer of the
// same group can go on where the job stopped.
//
// Start with [Open]. Package fetchermgr reads the messages for such a job.
// [ReadExport] and [WriteExport] handle the files of Kafka's ExportZkOffsets and
// ImportZkOffsets tools.
package zkoffsets
