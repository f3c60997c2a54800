// Scores an agent on a folder of tasks, through the E2B SDK. See README.md.
//
// usage: node evaluate.mjs TASKS AGENT_COMMAND
//        node evaluate.mjs TASKS --solution

import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CommandExitError, Sandbox, Template } from "e2b";

const AGENT_SECONDS = Number(process.env.AGENT_SECONDS ?? 600);
const VERIFIER_SECONDS = 300;
const ATTEMPTS = 3;
const timeoutMs = (AGENT_SECONDS + VERIFIER_SECONDS + 300) * 1000;

const [tasks, agent] = process.argv.slice(2);
if (!agent || !(AGENT_SECONDS > 0)) {
  console.error("usage: [AGENT_SECONDS=600] node evaluate.mjs TASKS AGENT_COMMAND|--solution");
  process.exit(2);
}

// A command's own exit status is a result. Any other failure is the platform's, and is thrown.
function exitOf(error) {
  if (error instanceof CommandExitError) return error;
  throw error;
}

// Outlasts a restart of the runner.
async function patiently(act) {
  for (const end = Date.now() + 60_000; ; await sleep(200)) {
    try {
      return await act();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

async function attempt(name, sandboxes) {
  const read = (file) => readFileSync(join(tasks, name, file), "utf8");
  const context = resolve(tasks, name, "environment");
  const template = Template({ fileContextPath: context }).fromDockerfile(join(context, "Dockerfile"));
  const built = await Template.build(template, `task-${name}`);

  const sandbox = await Sandbox.create(built.templateId, { timeoutMs, metadata: { task: name } });
  sandboxes.push(sandbox);
  const options = { envs: { INSTRUCTION: read("instruction.md") }, background: true, timeoutMs: 0 };
  const running = await sandbox.commands.run(agent === "--solution" ? read("solution.sh") : agent, options);
  // The time is kept here, since the SDK's TimeoutError also stands for a sandbox that is gone.
  const limit = sleep(AGENT_SECONDS * 1000, "out of time", { ref: false });
  const agentEnd = await Promise.race([running.wait().catch(exitOf), limit]);

  // A fork has the agent's files and none of its processes, so nothing can watch or answer the verifier.
  const [fork] = await sandbox.fork({ timeoutMs });
  if (fork instanceof Error) throw fork;
  sandboxes.push(fork);
  const verdict = await fork.commands.run(read("verify.sh"), { timeoutMs: VERIFIER_SECONDS * 1000 }).catch(exitOf);
  if (verdict.exitCode !== 0 && verdict.exitCode !== 1)
    return { score: null, error: `the verifier exited with ${verdict.exitCode}: ${verdict.stderr.slice(-500)}` };
  return { score: 1 - verdict.exitCode, agent: agentEnd.exitCode ?? agentEnd };
}

async function evaluate(name) {
  for (let attempts = 1; ; ++attempts) {
    const sandboxes = [];
    try {
      return { ...(await attempt(name, sandboxes)), attempts };
    } catch (error) {
      console.error(`${name}: attempt ${attempts} failed: ${error}`);
      if (attempts === ATTEMPTS) return { score: null, error: String(error), attempts };
    } finally {
      for (const sandbox of sandboxes) await patiently(() => sandbox.kill()).catch(console.error);
    }
    // A runner that is shutting down still answers questions, so only a new sandbox shows that it is back.
    await patiently(async () => (await Sandbox.create()).kill()).catch(console.error);
  }
}

for (const entry of readdirSync(tasks, { withFileTypes: true }).filter((one) => one.isDirectory())) {
  const result = await evaluate(entry.name);
  console.log(JSON.stringify({ task: entry.name, ...result }));
  if (result.score === null) process.exitCode = 1;
}
