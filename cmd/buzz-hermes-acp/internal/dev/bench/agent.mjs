// The least that an agent on the TypeScript SDK can do: it answers every prompt with N chunks.
import { Readable, Writable } from "node:stream";
import { agent, methods, ndJsonStream } from "@agentclientprotocol/sdk";

const count = Number(process.argv[2]);
agent({ name: "minimal" })
  .onRequest(methods.agent.initialize, () => ({ protocolVersion: 1, agentCapabilities: {} }))
  .onRequest(methods.agent.session.new, () => ({ sessionId: "s" }))
  .onRequest(methods.agent.session.prompt, async ({ params: { sessionId }, client }) => {
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "§word " } };
    for (let i = 0; i < count; i++) {
      await client.notify(methods.client.session.update, { sessionId, update });
    }
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
