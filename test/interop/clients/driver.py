"""Drives confluent-kafka and kafka-python. README.md has the arguments."""

import json
import os
import sys
from typing import Any

import confluent_kafka
import kafka


class Confluent:
    def __init__(self, bootstrap: str, topic: str) -> None:
        self.topic = topic
        self.config: dict[str, Any] = {"bootstrap.servers": bootstrap} | json.loads(os.environ.get("CLIENT_CONFIG", "{}"))

    def produce(self, codec: str) -> None:
        if codec != "default":
            self.config["compression.type"] = codec
        producer = confluent_kafka.Producer(self.config)
        errors: list[object] = []
        for line in sys.stdin.read().splitlines():
            producer.produce(self.topic, line, on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        if any(errors):
            raise RuntimeError(errors)

    def consume(self, count: str) -> None:
        consumer = confluent_kafka.Consumer(self.config | {"group.id": self.topic, "auto.offset.reset": "earliest"})
        consumer.subscribe([self.topic])
        for _ in range(int(count)):
            message = consumer.poll()
            if message.error():
                raise RuntimeError(message.error())
            print(message.value().decode())
        consumer.close()

    def transact(self) -> None:
        confluent_kafka.Producer(self.config | {"transactional.id": self.topic}).init_transactions()


class KafkaPython:
    def __init__(self, bootstrap: str, topic: str) -> None:
        self.topic = topic
        self.config: dict[str, Any] = {"bootstrap_servers": bootstrap}

    def produce(self, codec: str) -> None:
        if codec != "default":
            self.config["compression_type"] = codec
        producer = kafka.KafkaProducer(**self.config)
        for sent in [producer.send(self.topic, line.encode()) for line in sys.stdin.read().splitlines()]:
            sent.get()
        producer.close()

    def consume(self, count: str) -> None:
        consumer = kafka.KafkaConsumer(self.topic, group_id=self.topic, auto_offset_reset="earliest", **self.config)
        for _ in range(int(count)):
            print(next(consumer).value.decode())
        consumer.close()

    def transact(self) -> None:
        kafka.KafkaProducer(transactional_id=self.topic, **self.config).init_transactions()


def main(client: str, action: str, bootstrap: str, topic: str, *rest: str) -> None:
    driver = {"confluent-kafka": Confluent, "kafka-python": KafkaPython}[client](bootstrap, topic)
    getattr(driver, action.replace("-", "_"))(*rest)


if __name__ == "__main__":
    main(*sys.argv[1:])
