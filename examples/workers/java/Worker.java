import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.util.*;

/** A warm worker that answers with its payload in upper case. */
class Worker {
  public static void main(String[] arguments) throws IOException {
    var replies = new PrintStream(new FileOutputStream(System.getenv("THREADMILL_REPLIES")), true);
    var requests = new BufferedReader(new FileReader(System.getenv("THREADMILL_REQUESTS"), UTF_8));
    replies.println("{\"ready\": true}");
    for (String line; (line = requests.readLine()) != null; ) {
      // The JDK has no JSON parser, but base64 holds no quotes and comes before the params.
      String payload = line.split("\"payload\":\"", 2)[1].split("\"", 2)[0];
      String text = new String(Base64.getDecoder().decode(payload), UTF_8);
      byte[] output = text.toUpperCase(Locale.ROOT).getBytes(UTF_8);
      replies.println("{\"output\": \"" + Base64.getEncoder().encodeToString(output) + "\"}");
    }
  }
}
