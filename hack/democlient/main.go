// Democlient is the Kafka client of make demo on a machine where nothing can be installed.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var errUsage = errors.New("usage: democlient ADDRESS TOPIC produce PARTITION | consume PARTITION | partitions COUNT | config KEY=VALUE")

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "democlient:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 4 {
		return errUsage
	}
	address, topic, verb, argument := args[0], args[1], args[2], args[3]
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// Batches are small and uncompressed so that the demo's segments fill.
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(8192), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()

	if verb == "config" {
		return setConfig(ctx, kadm.NewClient(client), topic, argument)
	}
	number, err := strconv.ParseInt(argument, 10, 32)
	if err != nil {
		return errUsage
	}
	switch verb {
	case "produce":
		return produce(ctx, client, topic, int32(number))
	case "consume":
		return consume(ctx, client, topic, int32(number))
	case "partitions":
		results, err := kadm.NewClient(client).UpdatePartitions(ctx, int(number), topic)
		return errors.Join(err, results.Error())
	}
	return errUsage
}

func setConfig(ctx context.Context, admin *kadm.Client, topic, setting string) error {
	key, value, _ := strings.Cut(setting, "=")
	results, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	for _, result := range results {
		err = errors.Join(err, result.Err)
	}
	return err
}

// produce sends each line of standard input as a record.
func produce(ctx context.Context, client *kgo.Client, topic string, partition int32) error {
	var records []*kgo.Record
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(lines.Text())})
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// consume prints the records of a partition that has some, up to its end.
func consume(ctx context.Context, client *kgo.Client, topic string, partition int32) error {
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}})
	for done := false; !done; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			for _, record := range fetched.Records {
				fmt.Printf("%s\n", record.Value)
				done = record.Offset+1 == fetched.HighWatermark
			}
		})
	}
	return nil
}
