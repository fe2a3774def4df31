//! Runs the example as two processes.

#[path = "../examples/stream_consumer.rs"]
mod example;

use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;

use tollgate_testkit::Redis;

const JOBS: usize = 60;

#[test]
fn two_consumers_of_a_stream_share_one_rate() {
    // The consumers are copies of this program, which unlike the example is sure to have been built.
    if std::env::var_os("TOLLGATE_BE_A_CONSUMER").is_some() {
        return example::main().unwrap();
    }
    let redis = Redis::start();
    (0..JOBS).for_each(|_| redis.query(&["XADD", "jobs", "*", "task", "resize"]));
    let started = UNIX_EPOCH.elapsed().unwrap().as_millis();
    let consumers = [(); 2].map(|()| {
        Command::new(std::env::current_exe().unwrap())
            .arg("--nocapture")
            .env("TOLLGATE_BE_A_CONSUMER", "yes")
            .env("REDIS_URL", format!("redis://127.0.0.1:{}", redis.port()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    });
    let times = consumers.map(|consumer| {
        let output = consumer.wait_with_output().unwrap();
        assert!(output.status.success());
        let lines = String::from_utf8(output.stdout).unwrap();
        lines.lines().filter_map(|line| line.split_once(" at ")?.1.parse().ok()).collect::<Vec<u128>>()
    });
    assert!(times.iter().all(|handled| !handled.is_empty()), "both had work");
    let mut times = times.concat();
    times.sort_unstable();
    assert_eq!(times.len(), JOBS);
    for (earlier_jobs, time) in (0..).zip(times) {
        assert!(time >= started + 50 * earlier_jobs, "job {earlier_jobs} came after {} ms", time - started);
    }
}
