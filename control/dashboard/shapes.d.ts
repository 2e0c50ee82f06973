// The API's answers, as far as the dashboard reads them. /openapi.json describes them in full.

export type Scope = "read" | "write" | "admin";

export interface Me {
  /** Null for the admin key. */
  account: Account | null;
  scope: Scope;
  key_id: string | null;
  person: string | null;
  monthly_quota: number | null;
  /** A node that has lost its primary cannot tell. */
  server?: { base_url: string; base_host_isolated: boolean; counts_clicks: boolean; counts_countries: boolean };
}

export interface Person {
  id: string;
  name: string;
  account: string;
  scope: Scope;
  signed_in_at: string;
  sign_ins: number;
  expires_at: string | null;
}

export interface Account {
  id: string;
  name: string;
  plan: string | null;
  domains: string[];
  suspended: boolean;
  created_at: string;
  links_this_month: number;
}

export interface Key {
  id: string;
  scope: Scope;
  name: string | null;
  created_at: string;
}

export interface Plan {
  name: string;
  monthly_quota: number | null;
  rate: number | null;
  burst: number | null;
  address_rate: number | null;
  address_burst: number | null;
  max_domains: number | null;
  max_webhooks: number | null;
}

/** What names a link. */
export interface Place {
  code: string;
  domain: string | null;
}

export interface Link extends Place {
  short_url: string;
  long_url: string;
  state: "active" | "scheduled" | "expired" | "disabled" | "deleted";
  created_at: string;
  starts_at: string | null;
  expires_at: string | null;
  redirect_status: number;
  max_age: number | null;
  forward_query: boolean;
  ignore_case: boolean;
  pattern: boolean;
  track: boolean;
  disabled: boolean;
  takedown: string | null;
  account: string;
  title: string | null;
  tags: string[];
  sync: string | null;
  routes?: Route[] | null;
  split?: Share[] | null;
  has_password?: boolean;
  max_clicks?: number | null;
  spent_clicks?: number | null;
  expired_url?: string | null;
  /** Only a listing has it. */
  clicks?: number;
}

export interface Route {
  when: Record<string, unknown>;
  long_url: string;
}

export interface Share {
  weight: number;
  long_url: string;
}

export interface EarlierLink {
  revision: string;
  changed_at: string;
  changed_by: string;
  person: string | null;
  action: string;
  link: Link;
}

export interface Change {
  id: string;
  at: string;
  account: string;
  person: string | null;
  action: string;
  subject: string;
  detail: string;
  counts: Record<"created" | "edited" | "disabled" | "deleted" | "rules", number>;
  state: "done" | "undoing" | "undone" | "expired";
}

export interface LeftAlone {
  subject: string;
  reason: string;
}

export interface Step {
  url: string;
  status: number;
  location: string | null;
  source: "link" | "rule" | "fallback" | "miss" | "server";
  code: string | null;
  domain: string | null;
  state: Link["state"] | null;
  ruleset: string | null;
  rule: string | null;
  file: string | null;
  line: number | null;
}

export interface Ruleset {
  name: string;
  stage: "before_links" | "after_links";
  rules: number;
  etag: string;
}

export interface RuleClicks {
  rule: string;
  file: string | null;
  line: number | null;
  clicks: number;
  bots: number;
}

export interface Webhook {
  id: string;
  url: string;
  events: string[];
  waiting_since: string | null;
}

export interface DomainFile {
  path: string;
  bytes: number;
}

export interface Counts {
  clicks: number;
  uniques: number;
  bots: number;
}

export interface Bucket extends Counts {
  day?: string;
  start?: string;
}

export interface TopLink extends Place, Counts {
  long_url: string;
  title: string | null;
}

export interface Stats extends Counts {
  series: Bucket[];
  by_country: Record<string, number>;
  by_referrer: Record<string, number>;
  by_device: Record<string, number>;
  by_browser?: Record<string, number>;
  by_os?: Record<string, number>;
  by_target?: Record<string, number>;
  imported_clicks?: number;
  top_links?: TopLink[];
}

export interface Miss {
  host: string;
  path: string;
  count: number;
}

export interface Domain {
  domain: string;
  isolated: boolean;
  fallback_url: string | null;
  root_url: string | null;
}

export interface Rule {
  domain: string;
  action: "allow" | "deny";
  created_at: string;
  applied: boolean;
}

export interface AuditEntry {
  at: string;
  account: string;
  person: string | null;
  address: string | null;
  action: string;
  subjects: string[];
  detail: string;
}

export interface NodeState {
  name: string;
  role: "single" | "leader" | "follower" | "edge" | "unreachable";
  applied_index: number | null;
  lag_records: number | null;
  lag_seconds?: number | null;
  problem?: string | null;
  url?: string;
  upstream?: string | null;
}

export interface Cluster extends NodeState {
  term: number | null;
  leader: string | null;
  members: NodeState[];
  edges: Omit<NodeState, "role">[];
  group: string | null;
  groups: Group[];
  rebalance: Rebalance | null;
  problems: { cause: string; action: string }[];
  last_backup_at: string | null;
}

export interface Group {
  name: string;
  slots: number;
  links: number | null;
  held: "whole" | "cache";
  state: "ready" | "no_leader" | "unreachable" | "drained";
  leader: string | null;
  urls: string[];
  problem: string | null;
}

export interface Rebalance {
  slots_left: number;
  move: { from: string; to: string; slots: number; links_sent: number } | null;
}

export interface Remark {
  line: number;
  message: string;
}

export interface ImportReport {
  format: string;
  imported: number;
  replaced: number;
  unchanged: number;
  skipped: number;
  rulesets?: { name: string; rules: number; action: "add" | "replace" | null }[];
  changes: {
    line: number | null;
    action: "add" | "replace" | "remove";
    source: string;
    target: string;
    old_target: string | null;
  }[];
  problems: Remark[];
  warnings: Remark[];
  codes: { code: string; target: string }[];
  truncated: boolean;
}
