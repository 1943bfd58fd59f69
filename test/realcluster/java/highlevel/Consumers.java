import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import kafka.consumer.Blacklist;
import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.ConsumerIterator;
import kafka.consumer.KafkaStream;
import kafka.consumer.Whitelist;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.message.MessageAndMetadata;

/** A member that is one ZooKeeper-backed connector, with a thread for each stream. */
final class Consumers extends Host.Member {
  private volatile ConsumerConnector connector;

  static Host.Member create() {
    return new Consumers();
  }

  @Override
  void start() {
    connector = Consumer.createJavaConsumerConnector(new ConsumerConfig(properties));
    List<KafkaStream<byte[], byte[]>> all = subscribe();
    for (int i = 0; i < all.size(); i++) {
      int stream = i;
      ConsumerIterator<byte[], byte[]> messages = all.get(i).iterator();
      spawn(() -> {
        // Only next() moves the consumed offset, so a refused message stays unconsumed.
        while (messages.hasNext() && admit()) {
          MessageAndMetadata<byte[], byte[]> m = messages.next();
          handle(stream, m.topic(), m.partition(), m.offset(), m.message());
        }
        return null;
      });
    }
  }

  private List<KafkaStream<byte[], byte[]>> subscribe() {
    if (kind.equals("whitelist")) {
      return connector.createMessageStreamsByFilter(new Whitelist(subscription), streams);
    }
    if (kind.equals("blacklist")) {
      return connector.createMessageStreamsByFilter(new Blacklist(subscription), streams);
    }
    Map<String, Integer> counts = new HashMap<>();
    for (String topic : subscription.split(",")) {
      counts.put(topic, streams);
    }
    List<KafkaStream<byte[], byte[]>> all = new ArrayList<>();
    connector.createMessageStreams(counts).values().forEach(all::addAll);
    return all;
  }

  @Override
  void commit() {
    connector.commitOffsets();
  }

  @Override
  void close() {
    if (connector != null) {
      connector.shutdown();
    }
  }
}
