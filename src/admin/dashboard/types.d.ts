// The shapes of ../openapi.json that the page uses.

type Limit = {
  name: string;
  description: string;
  plans: string[];
  counts: Record<string, number>;
  most_refused: { key: string; count: number; truncated: boolean }[];
  per_second: Record<string, number>;
  over_limit: string | null;
  counts_slots: boolean;
  counts_bytes: boolean;
  cost: number | null;
  key_forms: string[];
  shared_key: string | null;
  keeps_use: boolean;
  shares: { tenant: string; share: number }[];
  slots: number | null;
  warmth: number | null;
};

type Route = { id: string; uri: string; predicates: string[]; filters: string[]; limits: string[] };

type Status = {
  name: string;
  access: string;
  version: string;
  started: string;
  draining: boolean;
  store: { kind: string; fault: string | null; nodes: number };
  redis: string | null;
  reloads: { applied: number; rejected: number; stale: boolean };
  upstreams: { name: string; instances: { url: string; down: boolean; condition: string }[] }[];
};

type Fleet = {
  fault: string | null;
  nodes: { name: string; version: string; configuration: string; stands_out: boolean }[];
  old_nodes: number;
  limits: Limit[];
};

type Override = {
  limit: string;
  scope: string;
  key: string | null;
  description: string | null;
  problem: string | null;
  since: string;
  until: string | null;
  reason: string | null;
};

type Change = { time: string; action: string; limit: string; scope: string; reason: string | null };

type Bucket = {
  unlimited: boolean;
  remaining: number;
  capacity: number;
  reset_after_ms: number;
  exists: boolean;
  debt: number;
  key: string;
  plan: string | null;
  granted: number | null;
  override: Override | null;
};
