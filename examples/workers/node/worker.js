// A warm worker that answers with its payload in upper case.
const fs = require("node:fs");
const readline = require("node:readline");

const replies = fs.createWriteStream(process.env.THREADMILL_REPLIES);
const requests = fs.createReadStream(process.env.THREADMILL_REQUESTS);
const send = (reply) => replies.write(JSON.stringify(reply) + "\n");

send({ ready: true });
readline.createInterface({ input: requests }).on("line", (line) => {
  const text = Buffer.from(JSON.parse(line).payload, "base64").toString();
  send({ output: Buffer.from(text.toUpperCase()).toString("base64") });
});
