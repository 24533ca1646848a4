// Appends 1, 2, 3 and so on to a list, and listens on a channel, until SIGTERM.
// Every option but the address and the password is ioredis's default.
const { setTimeout: sleep } = require("node:timers/promises");
const Redis = require("ioredis");

const [name, port, password] = process.argv.slice(2);

function connect() {
  return new Redis({ host: "127.0.0.1", port: Number(port), password })
    .on("error", (error) => console.log("error", error));
}

async function main() {
  let stopping = false;
  process.on("SIGTERM", () => (stopping = true));

  const subscriber = connect();
  subscriber.on("message", (_, message) => console.log("heard", message));
  await subscriber.subscribe(name);

  const writer = connect();
  let written = 0;
  while (!stopping) {
    await writer.rpush(name, ++written);
    await sleep(10);
  }
  console.log("wrote", written);
  writer.disconnect();
  subscriber.disconnect();
}

main();
