// Starts three voters.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { serve } from "./server.js";

/** Voters must know each other's addresses before any has a port, so each is reached through one of these. */
async function relay(t) {
  let leadTo;
  const port = new Promise((resolve) => (leadTo = resolve));
  const listener = createServer({ noDelay: true }, async (client) => {
    client.on("error", () => {});
    pipeline(client, connect({ host: "127.0.0.1", port: await port, noDelay: true }), client, () => {});
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => listener.close());
  return { url: `http://127.0.0.1:${listener.address().port}`, leadTo };
}

export async function serveVoters(t, flags = [], variables = {}) {
  const relays = await Promise.all([relay(t), relay(t), relay(t)]);
  const peers = relays.flatMap(({ url }, at) => ["--peer", `v${at}=${url}`]);
  const voters = await Promise.all(
    relays.map((_, at) => serve(t, ["--node", `v${at}`, ...peers, ...flags], variables)),
  );
  voters.forEach(({ url }, at) => relays[at].leadTo(new URL(url).port));
  return voters.map((voter, at) => ({ ...voter, name: `v${at}`, peerUrl: relays[at].url }));
}

/** Returns the leader first. It throws while there is none. */
export async function byRole(voters) {
  const { leader } = await voters[0].api("GET cluster");
  const found = voters.find(({ name }) => name === leader);
  if (!found) throw new Error("there is no leader");
  return [found, ...voters.filter((voter) => voter !== found)];
}
