// Drives kafkajs. README.md has the arguments.
const { readFileSync } = require('node:fs')
const { Kafka, CompressionTypes, logLevel } = require('kafkajs')

const [action, bootstrap, topic, argument] = process.argv.slice(2)
// Its log would go to standard output, among the values.
const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING })

const actions = {
  async produce() {
    const producer = kafka.producer()
    await producer.connect()
    const messages = readFileSync(0, 'utf8').trimEnd().split('\n').map((value) => ({ value }))
    await producer.send({ topic, messages, compression: CompressionTypes[argument.toUpperCase()] })
    await producer.disconnect()
  },

  async consume() {
    const consumer = kafka.consumer({ groupId: topic })
    await consumer.connect()
    await consumer.subscribe({ topic, fromBeginning: true })
    let remaining = Number(argument)
    await new Promise((resolve, reject) => {
      consumer.on(consumer.events.CRASH, (event) => reject(event.payload.error))
      const eachMessage = async ({ message }) => {
        console.log(message.value.toString())
        if (--remaining === 0) resolve()
      }
      consumer.run({ eachMessage }).catch(reject)
    })
    await consumer.disconnect()
  },

  async transact() {
    const producer = kafka.producer({ transactionalId: topic, idempotent: true, maxInFlightRequests: 1 })
    await producer.connect()
    await producer.transaction()
    await producer.disconnect()
  },
}

actions[action]().catch((error) => {
  console.error(error)
  process.exit(1)
})
