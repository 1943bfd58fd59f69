import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A member that is one KafkaConsumer, on a thread of its own, for each stream. */
final class Consumers extends Host.Member {
  /** A consumer, and the calls that wait for its thread. */
  private record Stream(KafkaConsumer<byte[], byte[]> consumer, Queue<Runnable> calls) {}

  private final List<Stream> all = new CopyOnWriteArrayList<>();

  static Host.Member create() {
    return new Consumers();
  }

  @Override
  void start() {
    if (kind.equals("blacklist")) {
      throw new IllegalArgumentException("the modern consumer has no blacklist");
    }
    for (int i = 0; i < streams; i++) {
      int index = i;
      KafkaConsumer<byte[], byte[]> consumer =
          new KafkaConsumer<>(properties, new ByteArrayDeserializer(), new ByteArrayDeserializer());
      if (kind.equals("whitelist")) {
        consumer.subscribe(Pattern.compile(subscription));
      } else {
        consumer.subscribe(List.of(subscription.split(",")));
      }
      Stream stream = new Stream(consumer, new ConcurrentLinkedQueue<>());
      all.add(stream);
      spawn(() -> {
        try (consumer) {
          poll(index, stream);
        } finally {
          Host.print("assigned", name, index);
        }
        return null;
      });
    }
  }

  private void poll(int index, Stream stream) throws InterruptedException {
    KafkaConsumer<byte[], byte[]> consumer = stream.consumer();
    Set<TopicPartition> reported = Set.of();
    while (!stopping) {
      Set<TopicPartition> refused = new HashSet<>();
      Iterable<ConsumerRecord<byte[], byte[]>> records = consumer.poll(Duration.ofMillis(50));
      if (!consumer.assignment().equals(reported)) {
        reported = Set.copyOf(consumer.assignment());
        List<Object> fields = new ArrayList<>(List.of("assigned", name, index));
        reported.forEach(p -> fields.addAll(List.of(p.topic(), p.partition())));
        Host.print(fields.toArray());
      }
      for (ConsumerRecord<byte[], byte[]> r : records) {
        TopicPartition partition = new TopicPartition(r.topic(), r.partition());
        if (admit()) {
          handle(index, r.topic(), r.partition(), r.offset(), r.value());
        } else if (refused.add(partition)) {
          consumer.seek(partition, r.offset()); // so that it is not committed
        }
      }
      consumer.pause(refused);
      for (Runnable call; (call = stream.calls().poll()) != null; ) {
        call.run();
      }
    }
  }

  @Override
  void commit() throws Exception {
    for (Stream stream : all) {
      FutureTask<Void> call = new FutureTask<>(() -> stream.consumer().commitSync(), null);
      stream.calls().add(call);
      call.get(90, TimeUnit.SECONDS);
    }
  }

  @Override
  void close() {
    // Each thread closes its own consumer.
  }
}
