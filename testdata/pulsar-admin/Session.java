import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import org.apache.pulsar.admin.cli.PulsarAdminTool;

/**
 * Runs pulsar-admin once for each line of input, in one JVM, and answers each with a line of JSON.
 * A group's name alone lists its subcommands.
 */
public final class Session extends PulsarAdminTool {
  private Session(Properties settings) throws Exception {
    super(settings);
  }

  /** Takes the server's URL. */
  public static void main(String[] args) throws Exception {
    final PrintStream answers = System.out;
    var printed = new ByteArrayOutputStream();
    System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
    System.setErr(System.out);

    var settings = new Properties();
    settings.setProperty("webServiceUrl", args[0]);
    var session = new Session(settings);
    session.commander.setOut(new PrintWriter(System.out, true));
    session.commander.setErr(new PrintWriter(System.out, true));

    var json = new ObjectMapper();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      printed.reset();
      boolean ok = session.answer(line.split(" "));
      String output = printed.toString(StandardCharsets.UTF_8);
      answers.println(json.writeValueAsString(Map.of("ok", ok, "output", output)));
    }
    // The client's threads would keep the JVM alive.
    System.exit(0);
  }

  private boolean answer(String[] words) {
    if (words.length > 1) {
      return run(words);
    }
    commander.getSubcommands().get(words[0]).getSubcommands().keySet().forEach(System.out::println);
    return true;
  }
}
