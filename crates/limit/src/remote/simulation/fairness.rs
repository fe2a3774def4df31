//! Fair shares across nodes.

use super::server::{Network, Server};
use super::wire::Node;
use super::*;

fn tenant(limit: &Limit, name: usize, max_wait: Duration) -> Arc<Client> {
    let claims = vec![Claim::new(limit, "key").tenant(&name.to_string()).max_wait(max_wait)];
    Arc::new(Client { claims, started: Instant::now(), tally: Mutex::default() })
}

/// Four tenants send 90 a second, two of them to one node only, and five send 4, under a cap of 100.
async fn share(seed: u64, max_wait: Duration, outage: Range<u64>) -> Vec<(Tally, u64)> {
    let rng = &mut Rng::with_seed(seed);
    let server = Server::new(seed, Network { delay: (0, rng.u64(1..=10)), ..Network::default() });
    let nodes: Vec<_> = (0..3).map(|_| Node::start(&server, rng, OnFailure::Local)).collect();
    let limit = bucket("api", 100, 100).fair().unwrap();
    let mut tenants: Vec<_> = (0..9).map(|name| (tenant(&limit, name, max_wait), 0)).collect();
    for now in 0..3 * RUN {
        server.lock().network.down = outage.contains(&now);
        for (name, (client, sent)) in tenants.iter_mut().enumerate() {
            if rng.f64() < if name < 4 { 0.09 } else { 0.004 } {
                client.send(&nodes[if name < 2 { 0 } else { rng.usize(..3) }].store);
                *sent += u64::from(now >= 2000);
            }
        }
        sleep(MILLISECOND).await;
    }
    sleep(100 * MILLISECOND).await;
    tenants.iter().map(|(client, sent)| (client.tally.lock().clone(), *sent)).collect()
}

fn passed(tenants: &[(Tally, u64)], span: Range<u64>) -> Vec<u64> {
    tenants.iter().map(|(tally, _)| tally.between(span.start, span.end)).collect()
}

fn quiet_share(tenants: &[(Tally, u64)]) -> f64 {
    let got: u64 = passed(&tenants[4..], 2000..u64::MAX).iter().sum();
    got as f64 / tenants[4..].iter().map(|tenant| tenant.1).sum::<u64>() as f64
}

#[test]
fn quiet_tenants_are_served_and_loud_ones_get_equal_shares() {
    for (seed, max_wait) in seeds().flat_map(|seed| [(seed, Duration::ZERO), (seed, Duration::from_secs(1))])
    {
        let tenants = simulate(share(seed, max_wait, 0..0));
        let context = format!("seed {seed}, waiting {max_wait:?}: {:?}", passed(&tenants, 2000..3 * RUN));
        assert!(quiet_share(&tenants) >= 0.97, "{context}");
        for span in [2000..6000, 6000..3 * RUN] {
            let all = passed(&tenants, span.clone());
            let (least, most) = (all[..4].iter().min().unwrap(), all[..4].iter().max().unwrap());
            assert!(*most as f64 <= 1.2 * *least as f64, "{all:?} in {span:?}, {context}");
            assert!(all.iter().sum::<u64>() as f64 >= 0.095 * (span.end - span.start) as f64, "{context}");
        }
        let mut all: Vec<_> = tenants.iter().flat_map(|(tally, _)| tally.passed.clone()).collect();
        all.sort_unstable();
        assert!(Tally { passed: all, refused: 0 }.worst_excess(100) <= 102.0, "{context}");
    }
}

#[test]
fn through_an_outage_each_node_shares_out_its_own_part() {
    for seed in seeds() {
        let tenants = simulate(share(seed, Duration::ZERO, 5000..15_000));
        let (during, after) = (passed(&tenants, 5000..15_000), passed(&tenants, 20_000..3 * RUN));
        let context = format!("seed {seed}: {during:?}, then {after:?}, quiet {}", quiet_share(&tenants));
        assert!((900..=1100).contains(&during.iter().sum::<u64>()), "{context}");
        assert!(quiet_share(&tenants) >= 0.9, "{context}");
        assert!(after[..4].iter().all(|got| (170..230).contains(got)), "{context}");
    }
}
