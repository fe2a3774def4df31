//! TLS and logins, in each topology.

use std::fs;
use std::path::PathBuf;

use tollgate_limit::{Claim, OnFailure, Outcome, RedisCommands, RedisOptions, RedisTls};
use tollgate_testkit::{Certificates, Redis, eventually, free_port};

use crate::commands::increment;
use crate::{Node, PATIENCE, loopback, quota};

/// A server whose password is "admin", and the port on which it speaks TLS.
fn server(files: &Certificates, more: &[&str]) -> (Redis, u16) {
    let (port, text) = (free_port(), |path: PathBuf| path.display().to_string());
    let settings = [
        ["--requirepass".into(), "admin".into()],
        ["--tls-port".into(), port.to_string()],
        ["--tls-ca-cert-file".into(), text(files.ca())],
        ["--tls-cert-file".into(), text(files.certificate())],
        ["--tls-key-file".into(), text(files.key())],
    ];
    let arguments = more.iter().copied().chain(settings.as_flattened().iter().map(String::as_str));
    (Redis::start_with(&arguments.collect::<Vec<_>>()), port)
}

/// The rights that docs/guarantees.md lists.
fn add_user(redis: &Redis, more_rights: &str) {
    let command = format!("ACL SETUSER gateway on >secret {} {more_rights}", crate::access::RIGHTS);
    redis.query::<()>(&command.split(' ').collect::<Vec<_>>());
}

fn trusting(authority: &Certificates) -> RedisTls {
    RedisTls::default().roots(fs::read(authority.ca()).unwrap())
}

fn known_to(files: &Certificates, tls: RedisTls) -> RedisTls {
    tls.identity(fs::read(files.client_certificate()).unwrap(), fs::read(files.client_key()).unwrap())
}

#[track_caller]
fn works_with_the_right_login_only(options: RedisOptions, files: &Certificates) {
    let options = options.tls(known_to(files, trusting(files)));
    let guesser = Node::new(options.clone().login(Some("gateway"), "wrong"), OnFailure::Deny);
    guesser.await_fault("rejected the username or password");
    assert_eq!(Node::strict(options.login(Some("gateway"), "secret")).passes(&quota(3), "key", 9), 3);
}

#[test]
fn a_lone_redis_and_its_client_check_each_other() {
    let (files, strangers) = (Certificates::generate(), Certificates::generate());
    let (redis, port) = server(&files, &[]);
    add_user(&redis, "+select");
    let options = RedisOptions::new("127.0.0.1", port).database(1).login(Some("gateway"), "secret");
    works_with_the_right_login_only(options.clone(), &files);

    let wary = Node::new(options.clone().tls(known_to(&files, trusting(&strangers))), OnFailure::Deny);
    wary.await_fault("certificate");
    let anonymous = Node::new(options.tls(trusting(&files)), OnFailure::Deny);
    assert_eq!(anonymous.outcome(Claim::new(&quota(3), "other")), Outcome::Unavailable);
}

#[test]
fn sentinel_and_its_master_have_their_own_logins() {
    let files = Certificates::generate();
    let (master, master_port) = server(&files, &[]);
    add_user(&master, "+role");
    let (sentinel, port) = server(&files, &["--sentinel", "--tls-replication", "yes"]);
    sentinel.query::<()>(&["SENTINEL", "MONITOR", "main", "127.0.0.1", &master_port.to_string(), "1"]);
    sentinel.query::<()>(&["SENTINEL", "SET", "main", "auth-pass", "admin"]);
    let options = RedisOptions::sentinel("main", loopback(vec![port])).sentinel_login(None, "admin");
    works_with_the_right_login_only(options, &files);
}

#[test]
fn a_cluster_is_reached_through_tls() {
    let files = Certificates::generate();
    let clustered =
        ["--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1"];
    let (redis, port) = server(&files, &clustered);
    let slots: Vec<u16> = (0..16_384).collect();
    redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut redis.connection()).unwrap();
    add_user(&redis, "+cluster|slots +asking +ping +readonly");
    works_with_the_right_login_only(RedisOptions::cluster(loopback(vec![port])), &files);
}

#[test]
fn a_cluster_that_announces_addresses_is_verified_against_the_seeds_name() {
    let files = Certificates::generate();
    // The certificate is for localhost and 127.0.0.1.
    let clustered =
        "--cluster-enabled yes --tls-cluster yes --cluster-announce-ip 127.0.0.2 --bind 127.0.0.1 127.0.0.2";
    let (redis, port) = server(&files, &clustered.split(' ').collect::<Vec<_>>());
    let slots: Vec<u16> = (0..16_384).collect();
    redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut redis.connection()).unwrap();
    let through = |seed: &str| {
        RedisOptions::cluster([(seed.into(), port)])
            .tls(known_to(&files, trusting(&files)))
            .login(None, "admin")
    };
    assert_eq!(Node::strict(through("localhost")).passes(&quota(3), "key", 9), 3);
    let commands = RedisCommands::new(through("localhost")).unwrap();
    eventually("a command runs", PATIENCE, || increment(&commands, "count").is_ok());
    Node::new(through("127.0.0.1"), OnFailure::Deny).await_fault("certificate");
}
