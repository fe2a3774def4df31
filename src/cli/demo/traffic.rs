//! Made-up clients for the demo's own gateway, so that the dashboard has something to show.

use std::f64::consts::TAU;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

pub(super) const MINUTES: u64 = 10;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Crowd {
    path: &'static str,
    /// The first is the busiest.
    tokens: &'static [&'static str],
    /// The most requests a second.
    peak: f64,
    /// Seconds from one peak to the next.
    wave: f64,
    /// Each waits for its answer, so a queue needs several.
    connections: u32,
}

const CROWDS: [Crowd; 7] = [
    Crowd {
        path: "/render",
        tokens: &["acme-4f2a", "globex-9c1e", "initech-b803", "hooli-52aa"],
        peak: 110.0,
        wave: 29.0,
        connections: 2,
    },
    Crowd {
        path: "/api",
        tokens: &["acme-4f2a", "globex-9c1e", "initech-b803"],
        peak: 15.0,
        wave: 23.0,
        connections: 1,
    },
    Crowd {
        path: "/login",
        tokens: &["guesser-0b7e", "carol", "dave"],
        peak: 6.0,
        wave: 41.0,
        connections: 1,
    },
    Crowd {
        path: "/user/1",
        tokens: &["carol", "dave", "erin", "frank", "grace"],
        peak: 5.0,
        wave: 31.0,
        connections: 1,
    },
    Crowd {
        path: "/search",
        tokens: &["scraper-77d1", "acme-4f2a", "globex-9c1e", "initech-b803", "hooli-52aa"],
        peak: 70.0,
        wave: 26.0,
        connections: 2,
    },
    Crowd { path: "/export", tokens: &["nightly-job"], peak: 20.0, wave: 19.0, connections: 6 },
    Crowd {
        path: "/feed",
        tokens: &["mobile-app", "web-client", "partner-feed"],
        peak: 45.0,
        wave: 37.0,
        connections: 1,
    },
];

pub(super) fn start(gateway: SocketAddr) -> io::Result<()> {
    for crowd in CROWDS {
        for _ in 0..crowd.connections {
            std::thread::Builder::new().name("tollgate-demo".into()).spawn(move || crowd.visit(gateway))?;
        }
    }
    Ok(())
}

impl Crowd {
    fn visit(self, gateway: SocketAddr) -> io::Result<()> {
        let started = Instant::now();
        while started.elapsed() < Duration::from_mins(MINUTES) {
            let swell = 0.6 + 0.4 * (TAU * started.elapsed().as_secs_f64() / self.wave).sin();
            let pause = (0.5 + fastrand::f64()) * f64::from(self.connections) / (self.peak * swell);
            let (sent, pick) = (Instant::now(), fastrand::f64().powi(2) * self.tokens.len() as f64);
            let (path, token) = (self.path, self.tokens.get(pick as usize).unwrap_or(&"guest"));
            let mut stream = TcpStream::connect_timeout(&gateway, TIMEOUT)?;
            stream.set_read_timeout(Some(TIMEOUT))?;
            let request =
                format!("GET {path} HTTP/1.1\r\nhost: demo\r\ntoken: {token}\r\nconnection: close\r\n\r\n");
            stream.write_all(request.as_bytes())?;
            io::copy(&mut stream, &mut io::sink())?;
            std::thread::sleep(Duration::from_secs_f64(pause).saturating_sub(sent.elapsed()));
        }
        Ok(())
    }
}
