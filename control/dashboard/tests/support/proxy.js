// A proxy in front of the control port, which can also lose an answer.

import { once } from "node:events";
import http from "node:http";

/** It serves the server under `prefix`, and lists any other path that it is asked for in `strays`. */
export async function startProxy(t, server, prefix = "") {
  const strays = [];
  let isToBeLost = null;
  const proxy = http.createServer((request, response) => {
    const { url, method, headers } = request;
    if (!url.startsWith(`${prefix}/`)) {
      strays.push(url);
      return response.writeHead(404).end();
    }
    const isLost = isToBeLost?.(`${method} ${url}`);
    if (isLost) isToBeLost = null;
    const onward = http.request(server.url + url.slice(prefix.length), { method, headers });
    onward.on("response", (answer) => {
      if (isLost) return answer.resume().on("end", () => response.destroy());
      // A browser would send a request again by itself, if the connection that lost its answer had been used before.
      answer.pipe(response.writeHead(answer.statusCode, { ...answer.headers, connection: "close" }));
    });
    onward.on("error", () => response.destroy());
    request.pipe(onward);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  return {
    root: `http://127.0.0.1:${proxy.address().port}${prefix}`,
    strays,
    /** The next request whose method and path match reaches the server, and its answer is lost. */
    loseAnswer: (pattern) => (isToBeLost = (line) => pattern.test(line)),
  };
}
