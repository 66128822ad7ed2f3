// A server for test_network_http2.py. Usage: node http2_site.js h1|h2|both|h2c
// Prints its port, and then a line of JSON for each request. The last part of the path picks the behaviour.
const crypto = require("crypto"), fs = require("fs"), http2 = require("http2"), https = require("https"), zlib = require("zlib");
const log = (entry) => fs.writeSync(1, JSON.stringify(entry) + "\n");
let flooded = 0, onCancel = [], cancelled = 0;

const routes = {
  version: (request, response) => response.end(request.httpVersion),
  echo(request, response, login) {
    response.writeHead(200, { "x-echo": login, "content-length": login.length }).end(login);
  },
  drip(request, response, login) {
    response.writeEarlyHints({ link: "</a.css>; rel=preload", "x-echo": login });
    response.addTrailers({ "x-echo": login });
    const next = (at) => (at == login.length ? response.end() : response.write(login[at], () => next(at + 1)));
    next(0);
  },
  gzip: (request, response, login) => response.writeHead(200, { "content-encoding": "gzip" }).end(zlib.gzipSync(login)),
  brotli: (request, response, login) => response.writeHead(200, { "content-encoding": "br" }).end(zlib.brotliCompressSync(login)),
  bytes(request, response, login, query) {
    response.writeHead(200, { "content-length": +query }).end(Buffer.alloc(+query, "0123456789\n"));
  },
  digest(request, response) {
    const hash = crypto.createHash("sha256");
    request.on("data", (piece) => hash.update(piece)).on("end", () => response.end(hash.digest("hex")));
  },
  empty: (request, response) => response.writeHead(204).end(),
  cookies: (request, response) => response.writeHead(200, { "set-cookie": ["a=1", "b=2"] }).end(request.headers.cookie),
  cut: (request, response) => response.write("half", () => (request.stream ? request.stream.destroy(new Error()) : request.socket.destroy())),
  // Answers nothing, and notes when its client has gone. `cancelled` answers once one has.
  silent(request, response) {
    response.on("close", () => (cancelled++, onCancel.forEach((call) => call())));
    response.flushHeaders();
  },
  cancelled: (request, response) => (cancelled ? response.end("yes") : onCancel.push(() => response.end("yes"))),
  // Sends as fast as it may, up to 64 MiB. `flooded` tells how much that was.
  flood(request, response) {
    const next = (error) => !error && flooded < 64 << 20 && ((flooded += 1 << 16), response.write(Buffer.alloc(1 << 16), next));
    next();
  },
  flooded: (request, response) => response.end(String(flooded)),
};

function serve(request, response) {
  log({ method: request.method, path: request.url, version: request.httpVersion, headers: request.headers });
  const [path, query] = request.url.split("?");
  const route = routes[path.split("/").pop()] ?? (() => response.end("hello\n"));
  route(request, response, request.headers.authorization ?? "", query);
}

const tls = { key: fs.readFileSync("site.key"), cert: fs.readFileSync("site.pem") };
const server = {
  h1: () => https.createServer(tls, serve),
  h2: () => http2.createSecureServer(tls, serve),
  both: () => http2.createSecureServer({ ...tls, allowHTTP1: true }, serve),
  h2c: () => http2.createServer(serve),
}[process.argv[2]]();
server.listen(0, "127.0.0.1", () => log(server.address().port));
