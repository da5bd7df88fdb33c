package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

var franzGo = client{
	produce: franzProduce,
	consume: franzConsume,
	others:  map[string]func(context.Context, target) error{"transact": franzTransact, "share": franzShare},
}

func withFranz(at target, use func(*kgo.Client) error, options ...kgo.Opt) error {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(at.bootstrap), kgo.DefaultProduceTopic(at.topic))...)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

func franzProduce(ctx context.Context, to target, codec string, values []string) error {
	var options []kgo.Opt
	if codec != "default" {
		options = append(options, kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
			"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}[codec]))
	}
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.StringRecord(value))
	}
	return withFranz(to, func(c *kgo.Client) error { return c.ProduceSync(ctx, records...).FirstErr() }, options...)
}

func franzConsume(ctx context.Context, from target, count int) error {
	return withFranz(from, func(c *kgo.Client) error {
		for count > 0 {
			fetches := c.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			fetches.EachRecord(func(r *kgo.Record) { fmt.Printf("%s\n", r.Value) })
			count -= fetches.NumRecords()
		}
		// By itself it commits only what was polled before the last poll.
		return c.CommitUncommittedOffsets(ctx)
	}, kgo.ConsumerGroup(from.topic), kgo.ConsumeTopics(from.topic))
}

func franzTransact(_ context.Context, at target) error {
	return withFranz(at, (*kgo.Client).BeginTransaction, kgo.TransactionalID(at.topic))
}

func franzShare(ctx context.Context, from target) error {
	poll := func(c *kgo.Client) error { return c.PollFetches(ctx).Err() }
	return withFranz(from, poll, kgo.ShareGroup(from.topic), kgo.ConsumeTopics(from.topic))
}
