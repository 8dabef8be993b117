// One conversation through stategate, with version 1 of the official TypeScript SDK.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { main } from "./conversation.ts";

await main(async (url, headers) => {
  const client = new Client({ name: "support", version: "1.0.0" });
  const transport = new StreamableHTTPClientTransport(url, { requestInit: { headers } });
  await client.connect(transport);
  console.error(`MCP ${transport.protocolVersion}`);
  return client;
});
