// usage: mcp_client.mjs NODE_MODULES SERVER [TOOL ARGUMENTS]...
// The official client, which finds the server where Claude Code would. It prints the tools, and each answer.
import { readFileSync } from "node:fs";

const [modules, name, ...calls] = process.argv.slice(2);
const load = (path) => import(`${modules}/@modelcontextprotocol/sdk/dist/esm/${path}.js`);
const { Client } = await load("client/index");
const { CreateMessageRequestSchema, ElicitRequestSchema } = await load("types");
const server = JSON.parse(readFileSync(`${process.env.HOME}/.claude/.claude.json`)).mcpServers[name];

async function transport() {
  if (server.command) return new (await load("client/stdio")).StdioClientTransport(server);
  if (server.type === "sse") return new (await load("client/sse")).SSEClientTransport(new URL(server.url));
  return new (await load("client/streamableHttp")).StreamableHTTPClientTransport(new URL(server.url));
}

const capabilities = { sampling: {}, elicitation: { form: { applyDefaults: true } } };
const client = new Client({ name: "test", version: "1" }, { capabilities });
client.setRequestHandler(CreateMessageRequestSchema, () => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: "the client sampled" },
}));
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
await client.connect(await transport());
const tools = (await client.listTools()).tools.map((tool) => tool.name);
console.log(JSON.stringify(tools));
for (let i = 0; i < calls.length; i += 2) {
  const call = { name: calls[i] || tools[0], arguments: JSON.parse(calls[i + 1]) };
  const onprogress = () => console.log('"progress"');
  if (call.name) console.log(JSON.stringify(await client.callTool(call, undefined, { onprogress })));
}
await client.close();
