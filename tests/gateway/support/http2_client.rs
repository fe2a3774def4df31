//! An HTTP/2 client that reads and grants window only when it is told to.

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::Response;
use tokio::runtime::Runtime;

use super::PATIENCE;

pub(crate) struct Http2 {
    sender: SendRequest<Bytes>,
    runtime: Runtime,
}

pub(crate) fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

impl Http2 {
    pub(crate) fn connect(port: u16) -> Self {
        let runtime = runtime();
        let (sender, connection) = runtime.block_on(async {
            let stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            stream.set_nodelay(true).unwrap();
            h2::client::Builder::new()
                .initial_connection_window_size(1 << 30)
                .handshake(stream)
                .await
                .unwrap()
        });
        runtime.spawn(connection);
        Self { sender, runtime }
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime
            .block_on(async { tokio::time::timeout(PATIENCE, future).await.expect("progress in time") })
    }

    /// Any method but GET leaves the request's body open.
    pub(crate) fn start(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let request = http::Request::builder().method(method).uri(format!("http://shop.test{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut sender = self.wait(self.sender.clone().ready()).unwrap();
        sender.send_request(request.body(()).unwrap(), method == "GET").unwrap()
    }

    /// The body is left unread.
    pub(crate) fn get(&self, path: &str, headers: &[(&str, &str)]) -> Response<RecvStream> {
        self.wait(self.start("GET", path, headers).0).unwrap()
    }

    pub(crate) fn read(&self, body: &mut RecvStream) -> Option<Result<Bytes, h2::Error>> {
        let data = self.wait(body.data())?;
        Some(data.inspect(|data| _ = body.flow_control().release_capacity(data.len())))
    }

    pub(crate) fn read_all(&self, body: &mut RecvStream) -> Result<Vec<u8>, h2::Error> {
        std::iter::from_fn(|| self.read(body)).collect::<Result<Vec<_>, _>>().map(|pieces| pieces.concat())
    }
}
