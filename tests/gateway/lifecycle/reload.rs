//! Changing the configuration of a running gateway.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tollgate_testkit::{Signal, signal};

use super::wire::{GET, Wire};
use super::*;

const REJECTED: &str = "the running configuration stays";

fn edition(upstream: &Upstream, number: u32) -> String {
    route_to(&upstream.url(), &format!("'AddResponseHeader=Edition,{number}'"))
}

fn served_edition(gateway: &Tollgate) -> String {
    gateway.get("/a").send().header("edition")
}

#[track_caller]
fn await_edition(gateway: &Tollgate, number: u32) {
    eventually("the new edition serves", PATIENCE, || served_edition(gateway) == number.to_string());
}

#[test]
fn a_file_is_followed_through_writes_renames_and_its_deletion() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&edition(&upstream, 1));
    gateway.folder.write("application.yml", edition(&upstream, 2));
    await_edition(&gateway, 2);
    replace(&gateway, "application.yml", edition(&upstream, 3));
    await_edition(&gateway, 3);
    await_another(&gateway, REJECTED, || fs::remove_file(gateway.folder.path("application.yml")).unwrap());
    assert_eq!(served_edition(&gateway), "3");
    gateway.folder.write("application.yml", edition(&upstream, 4));
    await_edition(&gateway, 4);
}

#[test]
fn a_symlink_swap_as_kubernetes_makes_it_is_followed() {
    let (upstream, folder) = (Upstream::start(), Folder::with("spring.config.import: file:routes.yml"));
    let publish = |folder: &Folder, number: u32| {
        fs::create_dir(folder.path(&format!("..{number}"))).unwrap();
        folder.write(&format!("..{number}/routes.yml"), edition(&upstream, number));
        symlink(format!("..{number}"), folder.path("..next")).unwrap();
        fs::rename(folder.path("..next"), folder.path("..data")).unwrap();
    };
    publish(&folder, 1);
    symlink("..data/routes.yml", folder.path("routes.yml")).unwrap();
    let gateway = Tollgate::start_in(folder, |_| {});
    for number in [2, 3] {
        publish(&gateway.folder, number);
        fs::remove_dir_all(gateway.folder.path(&format!("..{}", number - 1))).unwrap();
        await_edition(&gateway, number);
    }
}

#[test]
fn sighup_finds_a_new_file() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&edition(&upstream, 1));
    fs::create_dir(gateway.folder.path("config")).unwrap();
    gateway.folder.write("config/application.yml", edition(&upstream, 2));
    await_another(&gateway, "reloaded after SIGHUP", || signal(&gateway.process, Signal::HUP));
    assert_eq!(served_edition(&gateway), "2");
}

#[test]
fn a_bad_file_is_reported_and_changes_nothing() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&edition(&upstream, 1));
    for bad in ["a: [", &format!("\n\n{}", route_to(&upstream.url(), "Nonsense"))] {
        await_another(&gateway, REJECTED, || replace(&gateway, "application.yml", bad));
        assert_eq!(served_edition(&gateway), "1");
    }
    assert!(gateway.log().contains("application.yml:3") && gateway.log().contains("Nonsense"));
    reload(&gateway, &edition(&upstream, 2));
    assert_eq!(served_edition(&gateway), "2");
}

#[test]
fn dropping_every_route_takes_a_sighup() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&edition(&upstream, 1));
    await_another(&gateway, "send SIGHUP", || gateway.folder.write("application.yml", ""));
    assert_eq!(gateway.get("/a").status(), 200);
    await_another(&gateway, "reloaded after", || signal(&gateway.process, Signal::HUP));
    assert_eq!(gateway.get("/a").status(), 404);
}

#[test]
fn no_request_fails_and_no_connection_closes() {
    let upstream = Upstream::start();
    let (gateway, is_over) = (Tollgate::start(&edition(&upstream, 0)), AtomicBool::new(false));
    let mut held = Wire::open(gateway.port, "GET /a HTTP/1.1\r\nHost: a\r\nX-Hold: 1\r\n\r\n");
    upstream.await_requests(1);
    at_once(3, |job| {
        if job == 0 {
            (1..=4).for_each(|number| reload(&gateway, &edition(&upstream, number)));
            return is_over.store(true, Relaxed);
        }
        let mut wire = Wire::open(gateway.port, GET);
        for _ in (0..100_000).take_while(|_| !is_over.load(Relaxed)) {
            assert_eq!(wire.status(), 200);
            wire.send(GET);
        }
    });
    upstream.release(1);
    assert!(held.head().contains("edition: 0"));
}

#[test]
fn a_changed_limit_keeps_its_level() {
    let upstream = Upstream::start();
    on_both_stores(|store| {
        let named = |burst: u32| {
            let route = route_to(&upstream.url(), "Limit=api");
            format!("{store}{route}tollgate.limits.api: {{rate: 1/day, burst: {burst}}}")
        };
        let gateway = Tollgate::start(&named(100));
        assert_eq!(gateway.get("/a").passes(5), 5);
        reload(&gateway, &named(10));
        assert_eq!(gateway.get("/a").passes(15), 10);
        for burst in [10, 100] {
            reload(&gateway, &named(burst));
            assert_eq!(gateway.get("/a").status(), 429);
        }
    });
}

#[test]
fn a_changed_request_rate_limiter_keeps_its_level() {
    let upstream = Upstream::start();
    on_both_stores(|store| {
        let limited = |requests: u32| {
            let numbers = format!("replenishRate: 1, requestedTokens: 1000, burstCapacity: {requests}000");
            let filter = format!("{{name: RequestRateLimiter, args: {{redis-rate-limiter: {{{numbers}}}}}}}");
            format!("{store}{}tollgate.default-key-resolver: '{{ip}}'", route_to(&upstream.url(), &filter))
        };
        let gateway = Tollgate::start(&limited(100));
        assert_eq!(gateway.get("/a").status(), 200);
        reload(&gateway, &limited(10));
        assert_eq!(gateway.get("/a").passes(15), 10);
        reload(&gateway, &limited(100));
        assert_eq!(gateway.get("/a").status(), 429);
    });
}

#[test]
fn a_setting_that_needs_a_restart_says_so_and_the_rest_applies() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&edition(&upstream, 1));
    reload(&gateway, &format!("{}tollgate: {{workers: 3, redis.prefix: other}}", edition(&upstream, 2)));
    for name in ["tollgate.workers", "tollgate.redis.prefix"] {
        assert!(gateway.log().contains(&format!("{name} has changed, which takes effect only at a restart")));
    }
    assert_eq!(served_edition(&gateway), "2");
}

#[test]
fn an_import_from_a_nacos_that_does_not_answer_is_refused_unless_it_is_optional() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&edition(&upstream, 1));
    let importing = |location: &str| {
        let nacos = format!("{{server-addr: '127.0.0.1:{}', discovery.enabled: false}}", free_port());
        let keys = format!("spring.cloud.nacos: {nacos}\nnacos.server.grpc.port.offset: 0");
        format!("{}{keys}\nspring.config.import: {location}", edition(&upstream, 2))
    };
    let required = importing("nacos:a.yml");
    await_another(&gateway, "optional:nacos:", || replace(&gateway, "application.yml", &required));
    assert_eq!(served_edition(&gateway), "1");
    assert_eq!(Folder::with(&required).run(&["run", "--set=server.address=127.0.0.1"]).code, 1);
    reload(&gateway, &importing("optional:nacos:a.yml"));
    assert_eq!(served_edition(&gateway), "2");
}

#[test]
fn the_actuator_keeps_its_port_until_a_restart() {
    let on =
        |port: &str| route_to("no://op", "") + &format!("management.server: {{address: 127.0.0.1, {port}}}");
    let own = format!("port: {}", free_port());
    for (first, second, status) in [(own.as_str(), "", 404), ("port: -1", "", 404), ("", own.as_str(), 200)] {
        let gateway = Tollgate::start(&on(first));
        reload(&gateway, &on(second));
        assert!(gateway.log().contains("management.server.port has changed"));
        assert_eq!(gateway.get("/actuator/health").status(), status, "{first} to {second}");
    }
}

#[test]
fn a_rejected_change_leaves_the_log_as_it_was() {
    let gateway = Tollgate::start(&route_to("no://op", ""));
    for routes in [route_to("no://op", "Unheard"), String::new()] {
        let change = || replace(&gateway, "application.yml", routes + "tollgate.log.format: json");
        await_another(&gateway, "the running configuration stays", change);
    }
    assert!(!gateway.log().contains("\"level\""));
}
