// One conversation through stategate: its run, a plain loop over a Chat Completions API, and its verdict.

import { createInterface } from "node:readline";
import OpenAI from "openai";

/** What both generations of the MCP SDK's client have. */
interface McpClient {
  getInstructions(): string | undefined;
  listTools(): Promise<{ tools: { name: string; description?: string; inputSchema: Record<string, unknown> }[] }>;
  callTool(params: { name: string; arguments: Record<string, unknown> }): Promise<Record<string, unknown>>;
  close(): Promise<void>;
}

async function askStategate(path: string, body?: object) {
  const response = await fetch(new URL(path, process.env.STATEGATE_URL), {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.STATEGATE_HOST_TOKEN}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`stategate answered ${response.status}: ${await response.text()}`);
  return response.json();
}

async function useTool(client: McpClient, call: { name: string; arguments: string }): Promise<string> {
  try {
    const result = await client.callTool({ name: call.name, arguments: JSON.parse(call.arguments) });
    // Every text block, of errors too: they say why a call was denied or held, and what to do next.
    return (result.content as { text?: string }[]).flatMap((block) => block.text ?? []).join("\n");
  } catch (error) {
    return String(error); // such as a tool that this workflow does not have
  }
}

async function converse(client: McpClient, model: string) {
  const tools = (await client.listTools()).tools.map(({ name, description, inputSchema }) => ({
    type: "function" as const,
    function: { name, description, parameters: inputSchema },
  }));
  const chat = new OpenAI().chat.completions;
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "system", content: client.getInstructions() ?? "" }];
  for await (const line of createInterface({ input: process.stdin })) {
    messages.push({ role: "user", content: line });
    for (;;) {
      const said = (await chat.create({ model, messages, tools })).choices[0].message;
      messages.push(said);
      if (!said.tool_calls?.length) {
        console.log(said.content);
        break;
      }
      for (const call of said.tool_calls.filter((each) => each.type === "function")) {
        messages.push({ role: "tool", tool_call_id: call.id, content: await useTool(client, call.function) });
      }
    }
  }
}

export async function main(connect: (url: URL, headers: Record<string, string>) => Promise<McpClient>) {
  const [workflow, customer, model] = process.argv.slice(2);
  const run = await askStategate("/v1/runs", { workflow, context: { customer } });
  const client = await connect(new URL(run.url), { Authorization: `Bearer ${run.token}` });
  try {
    await converse(client, model);
  } finally {
    await client.close();
  }
  const { verdict, findings } = await askStategate(`/v1/runs/${run.id}/verify`);
  console.log(`${run.id}: ${verdict}`);
  for (const { kind, message } of findings) console.log(`  ${kind}: ${message}`);
  process.exitCode = verdict === "passed" ? 0 : 1;
}
