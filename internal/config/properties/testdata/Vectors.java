import java.io.ByteArrayInputStream;
import java.nio.charset.StandardCharsets;
import java.util.*;

/**
 * Writes what java.util.Properties makes of tricky and of random inputs:
 *
 * <pre>java Vectors.java 300 > java17.jsonl</pre>
 */
public class Vectors {
  static final String[] TRICKY = {
    "a=b", "a:b", "a b", "a\tb", "a\fb", "a = = b", "a :=b", "a", "=b", ":", "  a  =  b  ", "a=1\na=2",
    "a=b\r\nc=d\re=f\n", "a=b\\\r\n   c", "a=b\\\r   c", "a\\\n  b=c", "a=b\\", "a=b\\\n", "a=b\\\\\nc=d",
    "a=b\\\\\\\nc", "a=b\\\n\nc=d", "a=b\\\n   \nc=d", "a=b\\\n#c", "#a\\\nb=c", "!a\nb=c", "\\\n#a\nb=c",
    "a=b # c", "a\\=b\\:c\\ d=e", "a=\\ b", "a=\\t\\n\\r\\f\\b\\q", "a=\\u00e9\\u00E9", "a=\\ud83d\\ude00",
    "a=\\u00\\\n e9", "a=\\u00e", "a=\\u+0e9", "a=\\u0_e9", "a=C:\\users", "a=${b}\nb=${b", "a=caf\u00e9", "a=\"b\"",
  };
  static final String[] PIECES = {"a", "b", "u", "=", ":", " ", "\t", "\f", "\\", "\\", "\n", "\r", "\r\n", "#", "!", "\\u0041", "00", "\u00e9"};

  public static void main(String[] args) throws Exception {
    List<String> inputs = new ArrayList<>(List.of(TRICKY));
    Random random = new Random(1);
    for (int i = Integer.parseInt(args[0]); i > 0; i--) {
      StringBuilder input = new StringBuilder();
      for (int n = 1 + random.nextInt(16); n > 0; n--) input.append(PIECES[random.nextInt(PIECES.length)]);
      inputs.add(input.toString());
    }
    for (String input : inputs) System.out.println("{\"input\":" + quote(input) + ",\"want\":" + load(input) + "}");
  }

  static String load(String input) throws Exception {
    Properties properties = new Properties();
    try {
      properties.load(new ByteArrayInputStream(input.getBytes(StandardCharsets.ISO_8859_1)));
    } catch (IllegalArgumentException refused) {
      return "null";
    }
    StringJoiner pairs = new StringJoiner(",", "{", "}");
    new TreeMap<>(properties).forEach((key, value) -> pairs.add(quote((String) key) + ":" + quote((String) value)));
    return pairs.toString();
  }

  static String quote(String text) {
    StringBuilder out = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      if (c == '"' || c == '\\') out.append('\\').append(c);
      else if (c < ' ' || c > '~') out.append(String.format("\\u%04x", (int) c));
      else out.append(c);
    }
    return out.append('"').toString();
  }
}
