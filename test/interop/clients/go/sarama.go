package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/IBM/sarama"
)

var saramaClient = client{
	produce: saramaProduce,
	consume: saramaConsume,
	others:  map[string]func(context.Context, target) error{"transact": saramaTransact},
}

func saramaProduce(_ context.Context, to target, codec string, values []string) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // a SyncProducer demands it
	if codec != "default" {
		if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
			return err
		}
	}
	producer, err := sarama.NewSyncProducer([]string{to.bootstrap}, config)
	if err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for _, value := range values {
		messages = append(messages, &sarama.ProducerMessage{Topic: to.topic, Value: sarama.StringEncoder(value)})
	}
	return errors.Join(producer.SendMessages(messages), producer.Close())
}

func saramaConsume(ctx context.Context, from target, count int) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup([]string{from.bootstrap}, from.topic, config)
	if err != nil {
		return err
	}
	ctx, done := context.WithCancel(ctx)
	defer done()
	handler := &printer{count: int64(count), done: done}
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{from.topic}, handler)
	}
	return errors.Join(err, group.Close())
}

type printer struct {
	count int64
	seen  atomic.Int64
	done  func()
}

func (*printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p *printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Printf("%s\n", message.Value)
		session.MarkMessage(message, "")
		if p.seen.Add(1) == p.count {
			p.done()
		}
	}
	return nil
}

func saramaTransact(_ context.Context, at target) error {
	config := sarama.NewConfig()
	config.Producer.Transaction.ID, config.Producer.Idempotent = at.topic, true
	config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1
	producer, err := sarama.NewAsyncProducer([]string{at.bootstrap}, config)
	if err != nil {
		return err
	}
	return errors.Join(producer.BeginTxn(), producer.Close())
}
