// Runs a real OpenID provider. Whoever `person` names is signed in there, with no form to fill in.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const SECRET = "a secret: with spaces & signs";
const PEOPLE = {
  ada: { name: "Ada Admin", email: "ada@corp.example", email_verified: true, groups: ["staff", "ops"] },
  wes: { name: "Wes Writer", email: "wes@corp.example", email_verified: true, groups: ["Sales Team"] },
  rae: { name: "Rae Reader", email: "rae@corp.example", email_verified: true },
  una: { name: "Una Unverified", email: "una@corp.example", email_verified: false },
};
const GRANTS = ["groups=ops admin", "'groups=Sales Team' Acme write", "email=*@corp.example Acme read"];

function signingKey(algorithm) {
  const kind = algorithm === "RS256" ? ["rsa", { modulusLength: 2048 }] : ["ec", { namedCurve: "P-256" }];
  return { ...generateKeyPairSync(...kind).privateKey.export({ format: "jwk" }), kid: randomUUID(), alg: algorithm };
}

export async function startProvider(test) {
  let handle;
  const listener = createServer((request, response) => handle(request, response));
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const { port } = listener.address();
  const url = `http://127.0.0.1:${port}`;
  function stop() {
    listener.close();
    listener.closeAllConnections();
  }
  test.after(stop);

  async function interact(provider, request, response) {
    if (!self.person) {
      const refusal = { error: "access_denied", error_description: "the person said no" };
      return provider.interactionFinished(request, response, refusal);
    }
    const grant = new provider.Grant({ accountId: self.person, clientId: "shunt" });
    grant.addOIDCScope("openid profile email groups");
    const result = { login: { accountId: self.person }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }

  /** Registers the dashboards' addresses. Each call makes a new signing key, and withdraws the one before. */
  function configure(roots, { algorithm = "RS256", isPublic = false } = {}) {
    const client = {
      client_id: "shunt",
      redirect_uris: roots.map((root) => `${root}/`),
      id_token_signed_response_alg: algorithm,
    };
    const provider = new Provider(url, {
      clients: [{ ...client, ...(isPublic ? { token_endpoint_auth_method: "none" } : { client_secret: SECRET }) }],
      jwks: { keys: [signingKey(algorithm)] },
      pkce: { required: () => true },
      claims: { profile: ["name"], email: ["email", "email_verified"], groups: ["groups"] },
      features: { devInteractions: { enabled: false } },
      cookies: { keys: [randomUUID()], long: { sameSite: "lax" } },
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
      findAccount: (_, accountId) => ({
        accountId,
        claims: () => ({ sub: accountId, ...PEOPLE[accountId], ...self.changedClaims }),
      }),
    });
    const answer = provider.callback();
    handle = (request, response) => {
      if (self.intercept?.(request, response)) return;
      return request.url.startsWith("/interaction/")
        ? interact(provider, request, response)
        : answer(request, response);
    };
  }

  const grants = GRANTS.flatMap((grant) => ["--oidc-grant", grant]);
  const self = {
    url,
    person: "ada",
    changedClaims: {},
    /** A test may set a function that answers a request itself, and then returns true. */
    intercept: null,
    flags: ["--oidc-issuer", url, "--oidc-client-id", "shunt", "--oidc-scope", "profile,email,groups", ...grants],
    variables: { SHUNT_OIDC_CLIENT_SECRET: SECRET },
    configure,
    stop,
    restart: () => once(listener.listen(port, "127.0.0.1"), "listening"),
  };
  return self;
}
