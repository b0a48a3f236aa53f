// Drives /acp with the TypeScript SDK's WebSocket client: node ws-client.mjs URL TOKEN.
// It runs a turn, allows its command, and loads the session on a new connection. What it sees goes
// to stdout, and whatever the SDK rejects to stderr.
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [url, token] = process.argv.slice(2);
const require = createRequire(join(process.env.ACP_NODE_DIR, "index.js"));
const load = (name) => import(pathToFileURL(require.resolve(name)));
const acp = await load("@agentclientprotocol/sdk");
const { createWebSocketStream } = await load("@agentclientprotocol/sdk/experimental/ws-client");
const place = { cwd: process.cwd(), mcpServers: [] };

function connect(work) {
  const stream = createWebSocketStream(url, { WebSocket: require("ws"), headers: { Authorization: `Bearer ${token}` } });
  return acp
    .client({ name: "ws-client", version: "1" })
    .onNotification("session/update", ({ params: { update } }) => {
      if (update.sessionUpdate.endsWith("message_chunk")) console.log(update.sessionUpdate, update.content.text.trim());
    })
    .onRequest("session/request_permission", ({ params }) => {
      console.log("permission");
      return { outcome: { outcome: "selected", optionId: params.options.find(({ kind }) => kind === "allow_once").optionId } };
    })
    .connectWith(stream, async (agent) => {
      const { agentCapabilities } = await agent.request("initialize", { protocolVersion: 1 });
      console.log("loadSession", agentCapabilities.loadSession);
      return work(agent);
    });
}

async function prompt(agent, sessionId, text) {
  console.log((await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason);
}

const sessionId = await connect(async (agent) => {
  const { sessionId } = await agent.request("session/new", place);
  await prompt(agent, sessionId, "run rm -rf ./old");
  return sessionId;
});
await connect(async (agent) => {
  await agent.request("session/load", { sessionId, ...place });
  await prompt(agent, sessionId, "again");
});
