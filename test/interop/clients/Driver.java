import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.function.Function;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives the Java client. README.md has the arguments. */
public class Driver {
    private static final Duration PATIENCE = Duration.ofMinutes(1);

    private final Map<String, Object> config = new HashMap<>();
    private final String topic;

    private Driver(String bootstrap, String topic) {
        config.put("bootstrap.servers", bootstrap);
        this.topic = topic;
    }

    public static void main(String[] args) throws Exception {
        Driver driver = new Driver(args[1], args[2]);
        switch (args[0]) {
            case "produce" -> driver.produce(args[3]);
            case "consume" -> driver.consume(Integer.parseInt(args[3]));
            case "transact" -> driver.transact();
            case "consumer-protocol" -> {
                driver.config.put("group.protocol", "consumer");
                driver.consume(1);
            }
            case "share" -> driver.share();
            default -> throw new IllegalArgumentException("no action is named " + args[0]);
        }
    }

    private KafkaProducer<String, String> producer() {
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    private void produce(String codec) throws Exception {
        if (!codec.equals("default")) {
            config.put("compression.type", codec);
        }
        try (KafkaProducer<String, String> producer = producer()) {
            List<Future<?>> sent = new ArrayList<>();
            new BufferedReader(new InputStreamReader(System.in)).lines()
                .forEach(line -> sent.add(producer.send(new ProducerRecord<>(topic, line))));
            for (Future<?> result : sent) {
                result.get();
            }
        }
    }

    private void consume(int count) {
        config.put("group.id", topic);
        config.put("auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (count > 0) {
                var records = patiently(consumer::poll);
                if (records.isEmpty()) {
                    throw new IllegalStateException(count + " records never came");
                }
                records.forEach(record -> System.out.println(record.value()));
                count -= records.count();
            }
        }
    }

    /** Polls briefly and often, as applications do: a poll that is already waiting does not see an error arrive. */
    private static ConsumerRecords<String, String> patiently(Function<Duration, ConsumerRecords<String, String>> poll) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        ConsumerRecords<String, String> records;
        do {
            records = poll.apply(Duration.ofMillis(100));
        } while (records.isEmpty() && System.nanoTime() - deadline < 0);
        return records;
    }

    private void transact() {
        config.put("transactional.id", topic);
        try (KafkaProducer<String, String> producer = producer()) {
            producer.initTransactions();
        }
    }

    private void share() {
        config.put("group.id", topic);
        var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        try {
            consumer.subscribe(List.of(topic));
            patiently(consumer::poll);
        } finally {
            // By default it would wait a minute to leave the group that it never joined.
            try {
                consumer.close(Duration.ZERO);
            } catch (RuntimeException e) {
                System.err.println(e);
            }
        }
    }
}
