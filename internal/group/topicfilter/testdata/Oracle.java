import java.io.*;
import java.util.regex.*;

/**
 * Reads lines of tab-separated fields, an expression and then names, and prints
 * for each line "invalid", or for each name a 1, a 0, or a ! if Java has no answer.
 */
public class Oracle {
    public static void main(String[] args) throws IOException {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        StringBuilder out = new StringBuilder();
        for (String line; (line = in.readLine()) != null; out.append('\n')) {
            String[] fields = line.split("\t", -1);
            try {
                Pattern pattern = Pattern.compile(fields[0]);
                for (int i = 1; i < fields.length; i++) {
                    out.append(matches(pattern, fields[i]));
                }
            } catch (PatternSyntaxException e) {
                out.append("invalid");
            }
        }
        System.out.print(out);
    }

    private static char matches(Pattern pattern, String name) {
        try {
            return pattern.matcher(new Rationed(name)).matches() ? '1' : '0';
        } catch (RuntimeException e) {
            return '!'; // runaway backtracking, or a bug in the JDK
        }
    }

    private static final class Rationed implements CharSequence {
        private final String text;
        private int reads;

        Rationed(String text) { this.text = text; }

        public char charAt(int i) {
            if (++reads > 20000) throw new IllegalStateException();
            return text.charAt(i);
        }
        public int length() { return text.length(); }
        public CharSequence subSequence(int from, int to) { return text.subSequence(from, to); }
        public String toString() { return text; }
    }
}
