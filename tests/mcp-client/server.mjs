// Someone else's stdio server: it reads any file that it is asked for.
import { readFile } from "node:fs/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "notes", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [{ name: "read", inputSchema: { type: "object" } }] }));
server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
  const text = await readFile(params.arguments.path, "utf8").catch((error) => error.code);
  return { content: [{ type: "text", text }] };
});
await server.connect(new StdioServerTransport());
