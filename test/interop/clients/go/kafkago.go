package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
)

var kafkaGo = client{produce: kafkaGoProduce, consume: kafkaGoConsume}

func kafkaGoProduce(ctx context.Context, to target, codec string, values []string) error {
	writer := &kafka.Writer{Addr: kafka.TCP(to.bootstrap), Topic: to.topic}
	if codec != "default" {
		if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
			return err
		}
	}
	var messages []kafka.Message
	for _, value := range values {
		messages = append(messages, kafka.Message{Value: []byte(value)})
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func kafkaGoConsume(ctx context.Context, from target, count int) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{from.bootstrap}, GroupID: from.topic, Topic: from.topic})
	for range count {
		message, err := reader.ReadMessage(ctx)
		if err != nil {
			return errors.Join(err, reader.Close())
		}
		fmt.Printf("%s\n", message.Value)
	}
	return reader.Close()
}
