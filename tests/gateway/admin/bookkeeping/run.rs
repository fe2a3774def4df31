//! Does each generated step to the nodes and to the model, and compares them.

use std::collections::BTreeMap;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::{Account, Change, GOLD_QUOTA};
use super::stores::{Fault, Store};
use crate::admin::stop;
use crate::support::*;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const ROUTES: [&str; 2] = ["search", "translate"];
const QUOTAS: [u64; 2] = [12, 18];

pub(super) struct Run<'s> {
    store: &'s Store,
    rng: Rng,
    upstream: Upstream,
    nodes: Vec<Node>,
    accounts: BTreeMap<&'static str, Account>,
    /// A change's place here is its `Idempotency-Key`.
    changes: Vec<(&'static str, Change)>,
    /// By key, the use that each running node has billed.
    billed_by: [BTreeMap<&'static str, u64>; 2],
    /// Whether to keep clear of the three cases in which the nodes are known to differ from the model.
    avoids_gaps: bool,
    may_reset: bool,
}

#[derive(Clone, Copy, Debug)]
struct Request {
    node: usize,
    key: &'static str,
    route: &'static str,
    estimate: u64,
    cost: u64,
}

/// Waits until the nodes have settled on what is right.
#[track_caller]
fn await_equal(what: &str, right: &Value, read: impl Fn() -> Value) {
    let deadline = Instant::now() + PATIENCE;
    eventually_every(Duration::from_millis(25), what, 2 * PATIENCE, || {
        let got = read();
        assert!(got == *right || Instant::now() < deadline, "{what}\n  got {got}\nright {right}");
        got == *right
    });
}

impl<'s> Run<'s> {
    pub(super) fn start(store: &'s Store, seed: u64) -> Self {
        let account = Account { quota: QUOTAS[0], ..Account::default() };
        let avoids_gaps = std::env::var_os("TOLLGATE_TEST_GAPS").is_none();
        let mut run = Self {
            store,
            rng: Rng::with_seed(seed),
            upstream: Upstream::start(),
            nodes: Vec::new(),
            accounts: KEYS.map(|key| (key, account.clone())).into(),
            changes: Vec::new(),
            billed_by: Default::default(),
            avoids_gaps,
            may_reset: !avoids_gaps || matches!(store, Store::Lone(_) | Store::Sentinels(_)),
        };
        run.nodes = vec![run.start_node(), run.start_node()];
        run
    }

    /// With `deny`, a node that has yet to find Redis again says so, and decides nothing from its share.
    fn yaml(&self) -> String {
        format!(
            "{}{}tollgate.admin.port: 0\ntollgate.limits.api: {{key: '{{header.key}}', algorithm: fixed-window, \
             rate: {}/3000d, plan: '{{header.plan}}', plans.gold.rate: {GOLD_QUOTA}/3000d, cost: '{{header.estimate}}', \
             settle.header: x-cost, usage: {{keep: 2, by: '{{route}}'}}, on-store-failure: deny}}\n",
            self.store.yaml(),
            routes(&self.upstream, &ROUTES.map(|route| (route, "Limit=api"))),
            self.accounts[KEYS[0]].quota,
        )
    }

    fn start_node(&self) -> Node {
        Node::of(Tollgate::start(&self.yaml()))
    }

    fn account(&mut self, key: &str) -> &mut Account {
        self.accounts.get_mut(key).unwrap()
    }

    pub(super) fn steps(&mut self, count: usize) {
        for _ in 0..count {
            let key = match self.rng.u8(..10) {
                0..6 => self.request(),
                6 if !self.changes.is_empty() => {
                    let number = self.rng.usize(..self.changes.len());
                    self.send_until_made(number)
                }
                _ => {
                    let number = self.new_change(self.may_reset, None);
                    self.send_until_made(number)
                }
            };
            self.compare_key(key);
        }
    }

    fn new_request(&mut self) -> Request {
        let rng = &mut self.rng;
        let (key, route, estimate) = (rng.choice(KEYS).unwrap(), rng.choice(ROUTES).unwrap(), rng.u64(1..8));
        Request {
            node: rng.usize(..2),
            key,
            route,
            estimate,
            cost: if rng.bool() { estimate } else { rng.u64(..14) },
        }
    }

    fn call(&self, Request { node, key, route, estimate, cost }: Request) -> Call {
        let call = self.nodes[node].get(&format!("/{route}/x")).header("key", key);
        call.header("estimate", &estimate.to_string()).header("x-reply-x-cost", &cost.to_string())
    }

    fn request(&mut self) -> &'static str {
        let request = self.new_request();
        let passes = self.accounts[request.key].admits(request.estimate);
        println!("{request:?} passes: {passes}");
        assert_eq!(status_once_served(&self.call(request)), if passes { 200 } else { 429 });
        if passes {
            self.account(request.key).charge(request.route, request.estimate);
            self.settle(request);
        }
        request.key
    }

    fn settle(&mut self, Request { node, key, route, estimate, cost }: Request) {
        self.account(key).settle(route, estimate, cost);
        *self.billed_by[node].entry(key).or_default() += cost;
    }

    /// A request that the upstream holds, if the one that is drawn passes.
    fn open_request(&mut self) -> Option<(Request, JoinHandle<u16>)> {
        let request = Some(self.new_request()).filter(|it| self.accounts[it.key].admits(it.estimate))?;
        println!("{request:?} stays open");
        let (call, seen) = (self.call(request).header("x-hold", "1"), self.upstream.seen().len());
        let client = std::thread::spawn(move || status_once_served(&call));
        self.upstream.await_requests(seen + 1);
        self.account(request.key).charge(request.route, request.estimate);
        Some((request, client))
    }

    /// Makes it in the model, and gives its number.
    fn new_change(&mut self, may_reset: bool, spared: Option<&str>) -> usize {
        let key =
            self.rng.choice(Vec::from_iter(KEYS.into_iter().filter(|key| Some(*key) != spared))).unwrap();
        let (account, rng) = (&self.accounts[key], &mut self.rng);
        let change = match rng.u8(..12) {
            0..6 if account.is_blocked => Change::Undo,
            0 if account.is_gold => Change::Undo,
            0 => Change::Gold,
            1 | 2 => Change::Block,
            3 if account.granted > 0 => Change::Grant(-rng.i64(1..8)),
            4 if account.credits > 0 => {
                Change::Credits { amount: -rng.i64(1..=account.credits as i64), expires: false }
            }
            5 if may_reset => Change::Reset,
            6..8 => Change::Grant(rng.i64(1..10)),
            _ => Change::Credits { amount: rng.i64(1..15), expires: rng.bool() },
        };
        self.record(key, change)
    }

    fn record(&mut self, key: &'static str, change: Change) -> usize {
        self.account(key).change(change);
        self.changes.push((key, change));
        self.changes.len() - 1
    }

    /// Tries the nodes in turn, and gives the change's key.
    fn send_until_made(&mut self, number: usize) -> &'static str {
        let ((key, change), mut node) = (self.changes[number], self.rng.usize(..2));
        eventually_every(Duration::from_millis(100), "the change is made", PATIENCE, || {
            node = 1 - node;
            send(&self.nodes[node], number, key, change)
        });
        key
    }

    /// A request stays open across the fault, and a change is sent in the middle of it.
    pub(super) fn suffer(&mut self, fault: Fault) {
        println!("the store is marked for {fault:?}");
        self.store.prepare(fault);
        self.steps(6);
        for key in KEYS {
            if let debt @ 1.. = self.accounts[key].debt
                && self.avoids_gaps
            {
                let number = self.record(key, Change::Grant(debt as i64));
                self.send_until_made(number);
                self.compare_key(key);
            }
        }
        let open = self.open_request();
        self.compare_all();

        // A reset that is in doubt stays so.
        let number = self.new_change(false, open.as_ref().filter(|_| self.avoids_gaps).map(|(it, _)| it.key));
        let ((key, change), node) = (self.changes[number], &self.nodes[self.rng.usize(..2)]);
        println!("{fault:?}");
        self.store.strike(fault, &mut self.rng.fork(), || _ = send(node, number, key, change));
        self.send_until_made(number);
        self.compare_all();

        if let Some((request, client)) = open {
            println!("the open request ends");
            self.upstream.release(1);
            assert_eq!(client.join().unwrap(), 200);
            self.settle(request);
            self.compare_key(request.key);
        }
    }

    /// For when no further fault is to be survived whole.
    pub(super) fn reset_and_go_on(&mut self, steps: usize) {
        self.may_reset = true;
        let (key, _) = self.accounts.iter().max_by_key(|(_, account)| account.count).unwrap();
        let number = self.record(key, Change::Reset);
        let key = self.send_until_made(number);
        self.compare_key(key);
        self.steps(steps);
    }

    pub(super) fn reload(&mut self) {
        println!("the quota becomes {}", QUOTAS[1]);
        for account in self.accounts.values_mut() {
            account.quota = QUOTAS[1];
            account.pay_debt();
        }
        let (yaml, nodes) = (self.yaml(), &self.nodes);
        at_once(2, |node| reload(&nodes[node], &yaml));
        self.compare_all();
    }

    /// Until then no use has been lost for good, and the export must say so.
    pub(super) fn replace_a_node(&mut self) {
        self.nodes.iter().for_each(|node| await_equal("complete", &json!(true), || json!(export(node).1)));
        let (number, successor) = (self.rng.usize(..2), self.start_node());
        println!("node {number} is replaced");
        stop(std::mem::replace(&mut self.nodes[number], successor));
        self.billed_by[number].clear();
        self.compare_all();
    }

    /// The export then has the running nodes' use and says that it lacks more. Nothing else may be lost.
    pub(super) fn lose_the_stopped_nodes_use(mut self) {
        self.compare_all();
        println!("{:?}", Fault::FlushEverything);
        self.store.strike(Fault::FlushEverything, &mut self.rng, || {});
        let billed = |key: &str| self.billed_by.iter().filter_map(|node| node.get(key)).sum::<u64>();
        let is_whole =
            self.accounts.iter().all(|(key, account)| billed(key) == account.used.values().sum::<u64>());
        for node in &self.nodes {
            await_equal("the use that is left", &json!(KEYS.map(billed)), || {
                let (rows, is_complete) = export(node);
                assert!(is_whole || !is_complete, "it passes for complete: {rows}");
                json!(KEYS.map(|key| rows[key]["used"].as_u64().unwrap_or(0)))
            });
            for key in KEYS {
                let kept = |it: Value| json!([it["capacity"], it["credits"], it["granted"], it["blocked"]]);
                await_equal(key, &kept(standing_of(&self.accounts[key])), || kept(standing(node, key)));
            }
        }
    }

    fn compare_key(&self, key: &str) {
        for (number, node) in self.nodes.iter().enumerate() {
            await_equal(&format!("{key} on node {number}"), &standing_of(&self.accounts[key]), || {
                standing(node, key)
            });
        }
    }

    fn compare_all(&self) {
        let rows: Value = self.accounts.iter().filter_map(|(key, it)| Some((*key, row_of(it)?))).collect();
        for (number, node) in self.nodes.iter().enumerate() {
            await_equal(&format!("the export of node {number}"), &rows, || export(node).0);
        }
        KEYS.into_iter().for_each(|key| self.compare_key(key));
    }
}

fn status_once_served(call: &Call) -> u16 {
    let mut status = 0;
    eventually("the node has found Redis", PATIENCE, || {
        status = call.status();
        status != 503
    });
    status
}

/// Gives whether the change is known to be made.
fn send(node: &Node, number: usize, key: &str, change: Change) -> bool {
    let (method, path, body) = match change {
        Change::Grant(tokens) => ("POST", "/grant", json!({"tokens": tokens})),
        Change::Credits { amount, expires } => (
            "POST",
            "/credits",
            json!({"amount": amount, "expires": expires.then_some("2100-01-01T00:00:00Z")}),
        ),
        Change::Block => ("PUT", "/override", json!({"blocked": true})),
        Change::Gold => ("PUT", "/override", json!({"plan": "gold"})),
        Change::Undo => ("DELETE", "/override", Value::Null),
        Change::Reset => ("DELETE", "", Value::Null),
    };
    let call = node.admin(method, &format!("/api/limits/api/keys/{key}{path}"));
    let call = call.header("idempotency-key", &format!("change-{number}"));
    let reply = if body.is_null() { call } else { call.body("application/json", &body.to_string()) }.send();
    println!("change {number}, {change:?} for {key}: {}", reply.status);
    assert!(matches!(reply.status, 200 | 503 | 504), "{}", reply.body);
    reply.status == 200
}

fn standing_of(account: &Account) -> Value {
    json!({
        "capacity": account.allowance(), "remaining": account.remaining(), "credits": account.credits,
        "debt": account.count.saturating_sub(account.allowance()), "granted": account.granted,
        "blocked": account.is_blocked,
    })
}

fn standing(node: &Node, key: &str) -> Value {
    let it = node.read(&format!("/api/limits/api/keys/{key}"));
    json!({
        "capacity": it["capacity"], "remaining": it["remaining"], "credits": it["credits"], "debt": it["debt"],
        "granted": it["granted"], "blocked": it["override"]["terms"]["blocked"] == true,
    })
}

/// A row of zeros says the same as no row.
fn row_of(account: &Account) -> Option<Value> {
    let used: u64 = account.used.values().sum();
    let mut row = json!({"used": used, "granted": account.granted, "from_credits": account.from_credits});
    account.used.iter().filter(|(_, used)| **used > 0).for_each(|(route, used)| row[route] = json!(used));
    (used + account.granted + account.from_credits > 0).then_some(row)
}

/// The rows by key, and whether the export says that it is complete.
fn export(node: &Node) -> (Value, bool) {
    let (page, mut rows) = (node.read("/api/limits/api/usage?detail=true"), json!({}));
    for row in page["keys"].as_array().into_iter().flatten() {
        let (key, numbers) = (row["key"].as_str().unwrap(), ["used", "granted", "from_credits"]);
        match row["detail"].as_str() {
            Some(route) => rows[key][route] = row["used"].clone(),
            None if numbers.iter().all(|name| row[name] == 0) => {}
            None => numbers.iter().for_each(|name| rows[key][name] = row[name].clone()),
        }
    }
    (rows, page["complete"] == true)
}
