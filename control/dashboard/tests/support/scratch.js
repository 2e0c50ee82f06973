// Files that last as long as a test.

import { execFileSync } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export async function scratchFile(t, name) {
  const directory = await mkdtemp(join(tmpdir(), "shunt-dashboard-"));
  t.after(() => rm(directory, { recursive: true }));
  return join(directory, name);
}

/** Returns the value for `--certificate`. */
export async function selfSignedCertificate(t) {
  const [chain, key] = [await scratchFile(t, "chain.pem"), await scratchFile(t, "key.pem")];
  const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
  const newKey = ["-newkey", "rsa:2048", "-nodes", "-keyout", key];
  execFileSync("openssl", ["req", "-x509", ...newKey, ...subject, "-out", chain], { stdio: "pipe" });
  return `${chain},${key}`;
}
