// Runs a command as an agent of `hutch serve`, and prints its output.
//
// usage: npx tsx runner-client.mts API_SOCKET COMMAND...

import { randomUUID } from "node:crypto";
import { type IncomingMessage, request } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

interface RunnerEvent {
  agent: string | null;
  type: string;
  data: { text: string; exit_code: number };
}

const [socketPath, ...command] = process.argv.slice(2);

async function call(method: string, path: string, body?: object): Promise<IncomingMessage> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request({ socketPath, method, path, agent: false }, resolve)
      .on("error", reject)
      .end(body && JSON.stringify(body));
  });
  if ((response.statusCode ?? 500) < 400) return response;
  throw new Error(((await json(response)) as { error: { message: string } }).error.message);
}

const agent = randomUUID().slice(0, 8);
const { last_seq } = (await json(await call("GET", "/v1/health"))) as { last_seq: number };
await json(await call("POST", "/v1/agents", { id: agent, profiles: ["workspace"] }));
process.exitCode = 1; // Unless the command's own status arrives.
try {
  await json(await call("POST", `/v1/agents/${agent}/start`, { command }));
  const events = await call("GET", `/v1/events?after=${last_seq}&follow=1`);
  for await (const line of createInterface(events)) {
    const event = JSON.parse(line) as RunnerEvent;
    if (event.agent === agent && event.type === "hutch.output") process.stdout.write(event.data.text);
    if (event.agent === agent && event.type === "hutch.exited") {
      process.exitCode = event.data.exit_code;
      break;
    }
  }
  events.socket.end().unref();
} finally {
  await json(await call("DELETE", `/v1/agents/${agent}`));
}
