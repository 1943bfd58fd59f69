import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Runs named consumers in one JVM. Lines in both directions are URL-encoded fields between spaces.
 *
 * <pre>
 * in:  ID define NAME topics|whitelist|blacklist WHAT STREAMS DELAY_MICROS LIMIT [KEY VALUE]...
 *      ID start|commit|shutdown NAME...
 * out: done ID MICROS_AT_RELEASE ERROR
 *      message NAME STREAM TOPIC PARTITION OFFSET MICROS VALUE
 *      assigned NAME STREAM [TOPIC PARTITION]...
 *      failed NAME ERROR
 * </pre>
 *
 * The class Consumers, of which there is one per client API, makes the members.
 */
public final class Host {
  /** One connector, or one set of modern consumers. */
  abstract static class Member {
    String name;
    String kind;
    String subscription;
    int streams;
    long delayMicros;
    final Properties properties = new Properties();
    volatile boolean stopping;
    private final AtomicLong remaining = new AtomicLong();
    private final List<Thread> threads = new ArrayList<>();

    abstract void start() throws Exception;

    abstract void commit() throws Exception;

    abstract void close() throws Exception;

    /** Reports whether the member may take one more message. */
    final boolean admit() {
      return !stopping && remaining.getAndDecrement() > 0;
    }

    final void handle(int stream, String topic, int partition, long offset, byte[] value)
        throws InterruptedException {
      long taken = micros();
      if (delayMicros > 0) {
        Thread.sleep(delayMicros / 1000, (int) (delayMicros % 1000) * 1000);
      }
      String bytes = value == null ? "" : new String(value, StandardCharsets.ISO_8859_1);
      print("message", name, stream, topic, partition, offset, taken,
          URLEncoder.encode(bytes, StandardCharsets.ISO_8859_1));
    }

    final synchronized void spawn(Callable<Void> loop) {
      Thread thread = new Thread(() -> {
        try {
          loop.call();
        } catch (Throwable e) {
          print("failed", name, describe(e));
        }
      });
      threads.add(thread);
      thread.start();
    }

    final synchronized void shutdown() throws Exception {
      stopping = true;
      close();
      for (Thread thread : threads) {
        thread.join();
      }
    }
  }

  private static final Map<String, Member> members = new ConcurrentHashMap<>();

  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      String[] fields = line.split(" ", -1);
      Arrays.setAll(fields, i -> URLDecoder.decode(fields[i], StandardCharsets.UTF_8));
      new Thread(() -> answer(fields)).start();
    }
    Runtime.getRuntime().halt(0);
  }

  private static void answer(String[] fields) {
    try {
      String[] args = Arrays.copyOfRange(fields, 2, fields.length);
      print("done", fields[0], fields[1].equals("define") ? define(args) : together(fields[1], args), "");
    } catch (Throwable e) {
      print("done", fields[0], 0, describe(e));
    }
  }

  private static long define(String[] args) {
    Member member = Consumers.create();
    member.name = args[0];
    member.kind = args[1];
    member.subscription = args[2];
    member.streams = Integer.parseInt(args[3]);
    member.delayMicros = Long.parseLong(args[4]);
    member.remaining.set(Long.parseLong(args[5]));
    for (int i = 6; i < args.length; i += 2) {
      member.properties.put(args[i], args[i + 1]);
    }
    if (members.putIfAbsent(member.name, member) != null) {
      throw new IllegalArgumentException("member " + member.name + " is already running");
    }
    return micros();
  }

  /** Applies a verb to all named members at once, and returns when they were released. */
  private static long together(String verb, String[] names) throws Throwable {
    if (names.length == 0) {
      return micros();
    }
    AtomicLong released = new AtomicLong();
    CyclicBarrier barrier = new CyclicBarrier(names.length, () -> released.set(micros()));
    List<FutureTask<Void>> tasks = new ArrayList<>();
    for (String name : names) {
      FutureTask<Void> task = new FutureTask<>(() -> {
        barrier.await();
        apply(verb, name);
        return null;
      });
      tasks.add(task);
      new Thread(task).start();
    }
    Throwable failure = null;
    for (FutureTask<Void> task : tasks) {
      try {
        task.get();
      } catch (ExecutionException e) {
        failure = e.getCause();
      }
    }
    if (failure != null) {
      throw failure;
    }
    return released.get();
  }

  private static void apply(String verb, String name) throws Exception {
    Member member = members.get(name);
    if (member == null) {
      throw new IllegalArgumentException("no member is named " + name);
    }
    switch (verb) {
      case "start":
        try {
          member.start();
        } catch (Exception e) {
          members.remove(name).shutdown();
          throw e;
        }
        break;
      case "commit":
        member.commit();
        break;
      case "shutdown":
        members.remove(name).shutdown();
        break;
      default:
        throw new IllegalArgumentException("unknown command " + verb);
    }
  }

  static void print(Object... fields) {
    StringBuilder line = new StringBuilder();
    for (Object field : fields) {
      line.append(field).append(' ');
    }
    line.setCharAt(line.length() - 1, '\n');
    System.out.print(line);
    System.out.flush();
  }

  private static String describe(Throwable e) {
    e.printStackTrace();
    return URLEncoder.encode(e.toString(), StandardCharsets.UTF_8);
  }

  private static long micros() {
    return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
  }
}
