// Runs a command as an agent of `hutch serve`, and prints its output.
//
// usage: npx tsx runner-client.mts [--image IMAGE] [--put FILE:PATH] [--get PATH:FILE] [--diff FOLDER:FILE]
//                                  API_SOCKET COMMAND...
//
// With --image it runs as that image's root, without a project. --put copies a file in first. Afterwards --get copies one
// out, and --diff saves the patch of a folder of the image.

import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, ReadStream } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

interface RunnerEvent {
  type: string;
  data: { text: string; exit_code: number };
}

const words = process.argv.slice(2);
const options: Record<string, string[]> = { "--image": [], "--put": [], "--get": [], "--diff": [] };
while (words[0] in options) options[words[0]].push(words.splice(0, 2)[1]);
const [socketPath, ...command] = words;
const pairs = (flag: string) => options[flag].map((pair) => pair.split(":"));

async function call(method: string, path: string, body?: object): Promise<IncomingMessage> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const sent = request({ socketPath, method, path, agent: false }, resolve).on("error", reject);
    if (body instanceof ReadStream) pipeline(body, sent).catch(reject);
    else sent.end(body && JSON.stringify(body));
  });
  if ((response.statusCode ?? 500) < 400) return response;
  throw new Error(((await json(response)) as { error: { message: string } }).error.message);
}

const agent = randomUUID().slice(0, 8);
const { last_seq } = (await json(await call("GET", "/v1/health"))) as { last_seq: number };
const [source] = options["--image"];
const policy = source ? { image: { source }, process: { root: true }, files: { project: "none" } } : {};
const inside = (route: string, path: string) => `/v1/agents/${agent}/${route}?path=${encodeURIComponent(path)}`;
await json(await call("POST", "/v1/agents", { id: agent, profiles: ["workspace"], policy }));
process.exitCode = 1; // Unless the command's own status arrives.
try {
  for (const [file, path] of pairs("--put")) await json(await call("PUT", inside("files", path), createReadStream(file)));
  await json(await call("POST", `/v1/agents/${agent}/start`, { command }));
  const events = await call("GET", `/v1/events?after=${last_seq}&agent=${agent}&follow=1`);
  for await (const line of createInterface(events)) {
    const event = JSON.parse(line) as RunnerEvent;
    if (event.type === "hutch.output") process.stdout.write(event.data.text);
    if (event.type === "hutch.exited") {
      process.exitCode = event.data.exit_code;
      break;
    }
  }
  events.socket.end().unref();
  for (const [path, file] of pairs("--get")) await pipeline(await call("GET", inside("files", path)), createWriteStream(file));
  for (const [path, file] of pairs("--diff")) await pipeline(await call("GET", inside("diff", path)), createWriteStream(file));
} finally {
  await json(await call("DELETE", `/v1/agents/${agent}`));
}
