// An editor on the TypeScript SDK, with file and terminal methods: node editor.mjs AGENT DIR PROMPT [TOKEN].
// AGENT is a command, or the URL of /acp. The file unsaved.txt has changes that are not on the disk.
// It allows everything. What it is asked goes to stdout, and whatever the SDK rejects to stderr.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

const [target, cwd, text, token] = process.argv.slice(2);
const require = createRequire(join(process.env.ACP_NODE_DIR, "index.js"));
const load = (name) => import(pathToFileURL(require.resolve(name)));
const acp = await load("@agentclientprotocol/sdk");

let stream, child;
if (token) {
  const { createWebSocketStream } = await load("@agentclientprotocol/sdk/experimental/ws-client");
  stream = createWebSocketStream(target, { WebSocket: require("ws"), headers: { Authorization: `Bearer ${token}` } });
} else {
  child = spawn(target, [], { stdio: ["pipe", "pipe", "ignore"] });
  stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
}

const buffers = new Map([[join(cwd, "unsaved.txt"), "typed a moment ago\n"]]);
const terminals = new Map();
let created = 0;

function startTerminal({ command, args, cwd, env }) {
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  const program = spawn(command, args, { cwd, env: { ...process.env, ...variables } });
  const terminal = { program, output: "", exited: once(program, "close") };
  for (const pipe of [program.stdout, program.stderr]) pipe.on("data", (data) => (terminal.output += data));
  const terminalId = `t${++created}`;
  terminals.set(terminalId, terminal);
  return { terminalId };
}

await acp
  .client({ name: "editor", version: "1" })
  .onNotification("session/update", ({ params: { update } }) => {
    if (update.content?.some?.(({ type }) => type === "terminal")) console.log("terminal shown");
  })
  .onRequest("session/request_permission", ({ params }) => {
    console.log("asked:", params.toolCall.title);
    return { outcome: { outcome: "selected", optionId: params.options.find(({ kind }) => kind === "allow_once").optionId } };
  })
  .onRequest("fs/read_text_file", async ({ params: { path } }) => ({ content: buffers.get(path) ?? (await readFile(path, "utf8")) }))
  .onRequest("fs/write_text_file", async ({ params: { path, content } }) => {
    console.log("wrote:", relative(cwd, path));
    await writeFile(path, content);
    return {};
  })
  .onRequest("terminal/create", ({ params }) => startTerminal(params))
  .onRequest("terminal/wait_for_exit", async ({ params }) => {
    const [exitCode, signal] = await terminals.get(params.terminalId).exited;
    return { exitCode, signal };
  })
  .onRequest("terminal/output", ({ params }) => ({ output: terminals.get(params.terminalId).output, truncated: false }))
  .onRequest("terminal/release", ({ params }) => {
    terminals.get(params.terminalId).program.kill();
    terminals.delete(params.terminalId);
    return {};
  })
  .connectWith(stream, async (agent) => {
    await agent.request("initialize", { protocolVersion: 1, clientCapabilities: { fs: { readTextFile: true, writeTextFile: true }, terminal: true } });
    const { sessionId } = await agent.request("session/new", { cwd, mcpServers: [] });
    const { stopReason } = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    console.log(stopReason, "with", terminals.size, "terminals open");
  });
child?.stdin.end();
