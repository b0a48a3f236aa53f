// Drives an agent with the TypeScript SDK: node sdk-client.mjs VERSION AGENT.
// It runs a turn with tools, allows one command, cancels a turn, and replays the session in a new
// process. The updates that the SDK passed on go to stdout. Whatever the SDK rejects goes to stderr.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

const [version, command] = [Number(process.argv[2]), process.argv[3]];
const modules = createRequire(join(process.env.ACP_NODE_DIR, "index.js"));
const entry = "@agentclientprotocol/sdk" + (version === 2 ? "/experimental/v2" : "");
const acp = await import(pathToFileURL(modules.resolve(entry)));

const info = { name: "sdk-client", version: "1" };
const place = { cwd: process.cwd(), mcpServers: [] };
const updates = new EventTarget();
const print = (record) => console.log(JSON.stringify(record));

function next(matches) {
  return new Promise((resolve) => {
    updates.addEventListener("update", ({ detail }) => matches(detail) && resolve(detail));
  });
}

async function connect(work) {
  const child = spawn(command, [], { stdio: ["pipe", "pipe", "ignore"] });
  const exited = once(child, "exit");
  const result = await acp
    .client(info)
    .onNotification("session/update", ({ params }) => {
      print(params.update);
      updates.dispatchEvent(new CustomEvent("update", { detail: params.update }));
    })
    .onRequest("session/request_permission", ({ params }) => {
      print({ permission: params.title ?? params.toolCall.title });
      const { optionId } = params.options.find((option) => option.kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
      await agent.request("initialize", version === 2 ? { protocolVersion: 2, info } : { protocolVersion: 1, clientInfo: info });
      return work(agent);
    });
  child.stdin.end();
  await exited;
  return result;
}

async function prompt(agent, sessionId, text) {
  const idle = next((update) => update.state === "idle");
  const reply = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  print({ ended: (version === 2 ? await idle : reply).stopReason });
}

const sessionId = await connect(async (agent) => {
  // Only the default model's context has a known size.
  const metered = next((update) => update.sessionUpdate === "usage_update");
  await prompt(agent, (await agent.request("session/new", place)).sessionId, "hello");
  await metered;

  const { sessionId } = await agent.request("session/new", place);
  await agent.request("session/set_config_option", { sessionId, configId: "model", type: "id", value: "fast" });
  await prompt(agent, sessionId, `edit v${version}.txt`);
  await prompt(agent, sessionId, `run rm -rf ./v${version}`);
  next((update) => update.title?.includes("sleep")).then(() => agent.notify("session/cancel", { sessionId }));
  await prompt(agent, sessionId, "run sleep 60");
  return sessionId;
});

await connect(async (agent) => {
  const { sessions } = await agent.request("session/list", { cwd: place.cwd });
  print({ listed: sessions.filter((session) => session.sessionId === sessionId).map((session) => session.title) });
  if (version === 2) {
    await agent.request("session/resume", { sessionId, ...place, replayFrom: { type: "start" } });
  } else {
    await agent.request("session/load", { sessionId, ...place });
  }
  await agent.request("session/delete", { sessionId });
});
