// usage: acp_client.mjs NODE_MODULES SERVERS PROMPT COMMAND...
// An editor made of the official SDK. It offers its files and terminals, permits everything, and prints what it hears.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";

const [modules, servers, text, program, ...words] = process.argv.slice(2);
const acp = await import(`${modules}/@agentclientprotocol/sdk/dist/v1/stable/acp.js`);
const agent = spawn(program, words, { stdio: ["pipe", "pipe", "inherit"] });
const ended = once(agent, "exit");
const heard = (method, answer) => [
  method,
  ({ params }) => {
    console.log(JSON.stringify({ method, params }));
    return answer(params);
  },
];
const permit = ({ options }) => ({
  outcome: { outcome: "selected", optionId: options.find((option) => option.kind === "allow_once").optionId },
});

await acp
  .client({ name: "test" })
  .onNotification(...heard("session/update", () => {}))
  .onRequest(...heard("session/request_permission", permit))
  .onRequest(...heard("fs/read_text_file", ({ path }) => ({ content: readFileSync(path, "utf8") })))
  .onRequest(...heard("fs/write_text_file", () => ({})))
  .onRequest(...heard("terminal/create", () => ({ terminalId: "1" })))
  .connectWith(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (link) => {
    const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true }, terminal: true };
    const { authMethods } = await link.request("initialize", { protocolVersion: 1, clientCapabilities });
    const begin = () => link.request("session/new", { cwd: process.cwd(), mcpServers: JSON.parse(servers) });
    const { sessionId } = await begin().catch(async () => {
      await link.request("authenticate", { methodId: authMethods.find(({ id }) => /api-key$|^openai$/.test(id)).id });
      return begin();
    });
    const result = await link.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    console.log(JSON.stringify({ method: "end", params: result }));
  });
agent.stdin.end();
await ended;
