import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs one main class after another as if each had a JVM to itself, which saves starting one.
 * It reads a Call from each line of its input, and answers with a line that holds a Result.
 */
public class Host {
    public record Call(String main, String[] args, String stdin) {}

    public record Result(int status, String stdout, String stderr) {}

    private static class Exited extends Error {}

    public static void main(String[] args) throws Exception {
        ObjectMapper json = new ObjectMapper();
        BufferedReader calls = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream results = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = calls.readLine()) != null; ) {
            results.println(json.writeValueAsString(run(json.readValue(line, Call.class))));
        }
        Runtime.getRuntime().halt(0);
    }

    private static Result run(Call call) throws ReflectiveOperationException {
        ByteArrayOutputStream stdout = new ByteArrayOutputStream();
        ByteArrayOutputStream stderr = new ByteArrayOutputStream();
        System.setIn(new ByteArrayInputStream(call.stdin().getBytes(StandardCharsets.UTF_8)));
        System.setOut(new PrintStream(stdout, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(stderr, true, StandardCharsets.UTF_8));

        // Only the first status counts: a tool may catch Exited and exit again.
        List<Integer> statuses = new ArrayList<>();
        Exit.Procedure exit = (status, message) -> {
            statuses.add(status);
            throw new Exited();
        };
        Exit.setExitProcedure(exit);
        Exit.setHaltProcedure(exit);
        List<Runnable> hooks = new ArrayList<>();
        Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
        try {
            Class.forName(call.main()).getMethod("main", String[].class).invoke(null, (Object) call.args());
        } catch (InvocationTargetException e) {
            if (statuses.isEmpty()) {
                e.getCause().printStackTrace();
                statuses.add(1);
            }
        }
        hooks.forEach(Runnable::run);
        int status = statuses.isEmpty() ? 0 : statuses.get(0);
        return new Result(status, stdout.toString(StandardCharsets.UTF_8), stderr.toString(StandardCharsets.UTF_8));
    }
}
