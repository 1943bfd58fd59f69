import java.io.*;
import java.util.regex.*;

/**
 * Reads lines of tab-separated fields, an expression and then names, and prints
 * for each line "invalid", or a 1 or a 0 for each name.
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
            return pattern.matcher(name).matches() ? '1' : '0';
        } catch (RuntimeException e) {
            return '!'; // a bug in the JDK
        }
    }
}
