import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads with Confluent's parallel consumer. It is the twin of the Go reader runner. */
public final class Parallel {
  /** Takes broker, group, topic, messages, workers, and the handler's nanoseconds. */
  public static void main(String[] args) throws Exception {
    Map<String, Object> properties = Map.of(
        "bootstrap.servers", args[0], "group.id", args[1], "auto.offset.reset", "earliest",
        "enable.auto.commit", "false", "max.poll.records", "5000");
    ParallelStreamProcessor<byte[], byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(
        ParallelConsumerOptions.<byte[], byte[]>builder()
            .consumer(new KafkaConsumer<>(properties, new ByteArrayDeserializer(), new ByteArrayDeserializer()))
            .ordering(ParallelConsumerOptions.ProcessingOrder.UNORDERED)
            .maxConcurrency(Integer.parseInt(args[4]))
            .build());
    AtomicLong left = new AtomicLong(Long.parseLong(args[3])), began = new AtomicLong(), digest = new AtomicLong();
    long work = Long.parseLong(args[5]);
    processor.subscribe(List.of(args[2]));
    processor.poll(m -> {
      began.compareAndSet(0, System.nanoTime());
      for (long end = System.nanoTime() + work; System.nanoTime() < end; ) {
        LockSupport.parkNanos(end - System.nanoTime());
      }
      byte[] value = m.value();
      digest.addAndGet((ByteBuffer.wrap(value).getLong(value.length - 8) + value.length) * (2 * m.offset() + 1));
      if (left.decrementAndGet() == 0) {
        System.out.printf("{\"Elapsed\":%d,\"Digest\":%s}%n", System.nanoTime() - began.get(), Long.toUnsignedString(digest.get()));
      }
    });
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
  }
}
