//! The servers behind both gateways: they answer as the case in hand says, and note what they were sent.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::PATIENCE;
use crate::wire::Message;

/// What to do with one request.
#[derive(Debug, Clone)]
pub(crate) enum Reply {
    With(Message),
    /// Say nothing until the gateway gives up.
    Never,
    /// Close the connection without a word.
    Close,
}

impl Reply {
    pub(crate) fn status(status: &str) -> Self {
        // With no connection to reuse, neither gateway has a reason to send anything twice.
        let headers = vec![("Connection".into(), "close".into())];
        Self::With(Message {
            headers,
            body: "ok".into(),
            ..Message::new(format!("HTTP/1.1 {status} Reason"))
        })
    }
}

/// A request, and the name of the server that it came to.
pub(crate) type Call = (&'static str, Message);

#[derive(Debug, Default)]
struct Script {
    /// One for each call; the last one repeats.
    replies: Vec<Reply>,
    calls: Vec<Call>,
}

#[derive(Debug)]
pub(crate) struct Upstreams {
    script: Arc<Mutex<Script>>,
    /// Each server's name, and its `host:port`.
    pub(crate) addresses: [(&'static str, String); 2],
}

impl Upstreams {
    pub(crate) fn start() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let addresses = ["upstream", "other"].map(|name| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let (address, script) = (listener.local_addr().unwrap(), script.clone());
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let script = script.clone();
                    thread::spawn(move || serve(name, &stream, &script));
                }
            });
            (name, address.to_string())
        });
        Self { script, addresses }
    }

    /// Runs `send` with these replies ready, and returns the calls that it caused.
    pub(crate) fn during<T>(&self, replies: &[Reply], send: impl FnOnce() -> T) -> (T, Vec<Call>) {
        *self.script.lock().unwrap() = Script { replies: replies.to_vec(), calls: Vec::new() };
        let result = send();
        (result, std::mem::take(&mut *self.script.lock().unwrap()).calls)
    }
}

fn serve(name: &'static str, mut stream: &TcpStream, script: &Mutex<Script>) -> std::io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let request = Message::read(&mut BufReader::new(stream), false)?;
    let is_head = request.word(0) == "HEAD";
    let reply = {
        let mut script = script.lock().unwrap();
        let reply = script.replies.get(script.calls.len()).or(script.replies.last()).cloned();
        script.calls.push((name, request));
        reply.unwrap_or_else(|| Reply::status("200"))
    };
    match reply {
        Reply::With(response) => stream.write_all(response.write(is_head).as_bytes()),
        Reply::Never => stream.read(&mut [0]).map(drop),
        Reply::Close => Ok(()),
    }
}
