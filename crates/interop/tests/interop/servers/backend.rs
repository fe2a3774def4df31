//! An instance of a service.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use tollgate_testkit::free_port;

/// Answers each GET with its port and the request's target. It lasts as long as the tests do.
pub(crate) struct Backend {
    pub(crate) port: u16,
    served: Arc<AtomicUsize>,
}

impl Backend {
    pub(crate) fn start() -> Self {
        Self::start_at("127.0.0.1", free_port())
    }

    pub(crate) fn start_at(host: &str, port: u16) -> Self {
        let (listener, served) = (TcpListener::bind((host, port)).unwrap(), Arc::<AtomicUsize>::default());
        let backend = Self { port, served: served.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let served = served.clone();
                thread::spawn(move || serve(&stream, port, &served));
            }
        });
        backend
    }

    pub(crate) fn served(&self) -> usize {
        self.served.load(Relaxed)
    }
}

fn serve(mut stream: &TcpStream, port: u16, served: &AtomicUsize) -> io::Result<()> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    while let Some(first) = lines.next() {
        lines.find(String::is_empty);
        served.fetch_add(1, Relaxed);
        let body = format!("{port} {}", first.split(' ').nth(1).unwrap());
        stream.write_all(
            format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
    }
    Ok(())
}
