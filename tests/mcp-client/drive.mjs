// Connects an official client to a server, and makes the calls that stdin lists.
// Input: {client, server: {command, args} or {url, token}, calls: [{name, arguments, abort_when?}]}.
// Output: what came back. Once create_sandbox has given an id, the later calls get it.
import { text } from "node:stream/consumers";

const job = JSON.parse(await text(process.stdin));
const is_v1 = job.client === "sdk";
const { Client } = await import(is_v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StreamableHTTPClientTransport } = await import(
  is_v1 ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
);
const { StdioClientTransport } = await import(
  is_v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);

const patience = { timeout: 120_000 };
const client = new Client({ name: "test", version: "1" }, is_v1 ? {} : { versionNegotiation: { mode: "auto" } });
const errors = [];
client.onerror = (error) => errors.push(String(error));
const { url, token } = job.server;
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
  : new StdioClientTransport({ ...job.server, env: process.env });
await client.connect(transport, patience);
const version = client.getNegotiatedProtocolVersion?.();
// From here on the client checks each result against its tool's output schema.
const { tools } = await client.listTools();

let sandbox;
const progress = [];
async function call({ name, arguments: given }, options = {}) {
  const request = { name, arguments: { ...given, sandbox } };
  const all = { ...patience, onprogress: (news) => progress.push(news), ...options };
  const result = await (is_v1 ? client.callTool(request, undefined, all) : client.callTool(request, all));
  sandbox ??= result.structuredContent?.sandbox;
  return result;
}

const results = [];
for (const { abort_when, ...request } of job.calls) {
  if (!abort_when) {
    results.push(await call(request));
    continue;
  }
  const controller = new AbortController();
  const running = call(request, { signal: controller.signal }).catch(() => "aborted");
  await call({ name: "run_command", arguments: { command: abort_when } });
  controller.abort();
  results.push(await running);
}
client.onerror = undefined;
await client.close();
console.log(JSON.stringify({ version, tools, results, progress, errors }));
