// This program drives franz-go, sarama and kafka-go. ../README.md has the arguments.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

type target struct{ bootstrap, topic string }

type client struct {
	produce func(ctx context.Context, to target, codec string, values []string) error
	consume func(ctx context.Context, from target, count int) error
	// others are the actions that take no argument.
	others map[string]func(context.Context, target) error
}

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) < 4 {
		return errors.New("want CLIENT ACTION BOOTSTRAP TOPIC [ARGUMENT]")
	}
	c, ok := map[string]client{"franz-go": franzGo, "sarama": saramaClient, "kafka-go": kafkaGo}[args[0]]
	action, at, last := args[1], target{args[2], args[3]}, args[len(args)-1]
	switch {
	case ok && action == "produce":
		input, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		return c.produce(ctx, at, last, strings.Fields(string(input)))
	case ok && action == "consume":
		count, err := strconv.Atoi(last)
		if err != nil {
			return err
		}
		return c.consume(ctx, at, count)
	case c.others[action] != nil:
		return c.others[action](ctx, at)
	}
	return fmt.Errorf("no client %q can %s", args[0], action)
}
