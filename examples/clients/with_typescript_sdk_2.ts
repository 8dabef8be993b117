// One conversation through stategate, with version 2 of the official TypeScript SDK.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { main } from "./conversation.ts";

await main(async (url, headers) => {
  // "legacy", the SDK's default, uses the handshake of 2025-11-25.
  const mode = process.env.MCP_MODE === "legacy" ? "legacy" : "auto";
  const client = new Client({ name: "support", version: "1.0.0" }, { versionNegotiation: { mode } });
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers } }));
  console.error(`MCP ${client.getNegotiatedProtocolVersion()}`);
  return client;
});
