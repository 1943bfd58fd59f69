import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Reads lines of "topic partition codec first count" and writes the values "partition-n" to the
 * brokers in its one argument. Prints one line of acknowledged offsets for each line read.
 */
public final class NumberedProducer {
  public static void main(String[] args) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, e) -> {
      e.printStackTrace();
      System.exit(1);
    });
    Map<String, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();
    List<List<Future<RecordMetadata>>> runs = new ArrayList<>();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    String lastCodec = null;
    for (String line; (line = in.readLine()) != null; ) {
      String[] fields = line.split(" ");
      int partition = Integer.parseInt(fields[1]);
      String codec = fields[2];
      long first = Long.parseLong(fields[3]);
      if (!codec.equals(lastCodec)) { // order holds only within one producer
        for (List<Future<RecordMetadata>> run : runs) {
          for (Future<RecordMetadata> ack : run) {
            ack.get();
          }
        }
      }
      lastCodec = codec;
      KafkaProducer<byte[], byte[]> producer = producers.computeIfAbsent(codec, c -> open(args[0], c));
      List<Future<RecordMetadata>> run = new ArrayList<>();
      for (long n = first; n < first + Long.parseLong(fields[4]); n++) {
        byte[] value = (partition + "-" + n).getBytes(StandardCharsets.UTF_8);
        run.add(producer.send(new ProducerRecord<byte[], byte[]>(fields[0], partition, null, value)));
      }
      runs.add(run);
    }
    for (List<Future<RecordMetadata>> run : runs) {
      StringBuilder offsets = new StringBuilder();
      for (Future<RecordMetadata> ack : run) {
        offsets.append(ack.get().offset()).append(' ');
      }
      System.out.println(offsets);
    }
    System.exit(0);
  }

  private static KafkaProducer<byte[], byte[]> open(String brokers, String codec) {
    Properties properties = new Properties();
    properties.put("bootstrap.servers", brokers);
    properties.put("compression.type", codec);
    properties.put("acks", "-1");
    properties.put("linger.ms", "20");
    properties.put("max.in.flight.requests.per.connection", "1");
    return new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
  }
}
