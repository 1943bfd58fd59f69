import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.KafkaStream;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.message.MessageAndMetadata;

/** Reads with Kafka's high-level consumer. It is the twin of the Go package job. */
public final class Reader {
  private static final class Progress {
    long next, digest, began, ended;
    long pad1, pad2, pad3, pad4, pad5, pad6, pad7, pad8;
    final List<Long> latencies = new ArrayList<>();
  }

  private final Progress[] partitions;
  private final long backlog, total;
  private final AtomicLong behind, live, seen = new AtomicLong();

  private Reader(int count, long backlog, long more) {
    partitions = new Progress[count];
    Arrays.setAll(partitions, i -> new Progress());
    this.backlog = backlog;
    total = backlog + more;
    behind = new AtomicLong(count);
    live = new AtomicLong(count);
  }

  /** Takes mode, topic, streams, partitions, backlog, live, then properties as key=value. */
  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, e) -> {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    boolean commits = args[0].equals("commit");
    String topic = args[1];
    Reader reader = new Reader(Integer.parseInt(args[3]), Long.parseLong(args[4]), Long.parseLong(args[5]));
    Properties properties = new Properties();
    for (String pair : Arrays.copyOfRange(args, 6, args.length)) {
      String[] parts = pair.split("=", 2);
      properties.put(parts[0], parts[1]);
    }
    properties.put("auto.commit.enable", String.valueOf(!commits));
    ConsumerConnector connector = Consumer.createJavaConsumerConnector(new ConsumerConfig(properties));
    for (KafkaStream<byte[], byte[]> stream :
        connector.createMessageStreams(Map.of(topic, Integer.parseInt(args[2]))).get(topic)) {
      new Thread(() -> {
        for (MessageAndMetadata<byte[], byte[]> m : stream) {
          if (commits) {
            reader.commitIfDue(connector);
          } else {
            reader.handle(m.partition(), m.offset(), m.message());
          }
        }
      }).start();
    }
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
  }

  private void commitIfDue(ConsumerConnector connector) {
    long n = seen.incrementAndGet();
    if (n >= backlog * partitions.length && n % partitions.length == 0) {
      long began = System.nanoTime();
      connector.commitOffsets(true);
      System.out.println("{\"Elapsed\":" + (System.nanoTime() - began) + "}");
    }
  }

  private void handle(int partition, long offset, byte[] value) {
    Progress p = partitions[partition];
    if (offset != p.next) {
      throw new IllegalStateException("partition " + partition + " gave offset " + offset + " in place of " + p.next);
    }
    p.next++;
    if (offset >= backlog) {
      handleLive(p, value);
      return;
    }
    p.digest += (ByteBuffer.wrap(value).getLong(value.length - 8) + value.length) * (2 * offset + 1);
    if (offset == 0) {
      p.began = System.nanoTime();
    }
    if (p.next == backlog) {
      p.ended = System.nanoTime();
      if (behind.decrementAndGet() == 0) {
        reportBacklog();
      }
    }
  }

  private void handleLive(Progress p, byte[] value) {
    Instant now = Instant.now(); // also for unstamped messages, which warm this up
    if (value[0] < ' ') {
      Instant sent = Instant.EPOCH.plus(ByteBuffer.wrap(value).getLong(), ChronoUnit.MICROS);
      p.latencies.add(ChronoUnit.NANOS.between(sent, now));
    }
    if (p.next == total && live.decrementAndGet() == 0) {
      System.out.println("{\"Latencies\":" + Arrays.stream(partitions).flatMap(q -> q.latencies.stream()).toList() + "}");
    }
  }

  private void reportBacklog() {
    long began = Arrays.stream(partitions).mapToLong(p -> p.began).min().orElseThrow();
    long ended = Arrays.stream(partitions).mapToLong(p -> p.ended).max().orElseThrow();
    long digest = Arrays.stream(partitions).mapToLong(p -> p.digest).sum();
    System.out.println("{\"Elapsed\":" + (ended - began) + ",\"Digest\":" + Long.toUnsignedString(digest) + "}");
  }
}
