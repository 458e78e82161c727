// A warm worker that answers with its payload in upper case.
const fs = require("node:fs");
const net = require("node:net");

const replies = fs.openSync(process.env.THREADMILL_REPLIES, "w");
const send = (reply) => fs.writeFileSync(replies, JSON.stringify(reply) + "\n");

function answer(request) {
  const text = Buffer.from(request.payload, "base64").toString();
  send({ output: Buffer.from(text.toUpperCase()).toString("base64") });
}

// Read the FIFO as a socket. A file stream blocks a thread in read(), which keeps the process from
// exiting after an uncaught exception.
const fd = fs.openSync(process.env.THREADMILL_REQUESTS, "r");
const requests = new net.Socket({ fd, readable: true, writable: false });

// Only LF ends a request. readline also splits at U+2028 and U+2029, which JSON allows in text.
let unfinished = "";
requests.setEncoding("utf8").on("data", (piece) => {
  const lines = piece.split("\n");
  lines[0] = unfinished + lines[0];
  unfinished = lines.pop();
  for (const line of lines) answer(JSON.parse(line));
});

send({ ready: true });
