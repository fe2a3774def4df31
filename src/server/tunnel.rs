//! Relaying a WebSocket's bytes once both sides have switched.

use std::io;
use std::pin::pin;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tollgate_http1::Upgraded;

use super::activity::Order;
use super::blocks::BlockWatch;
use super::outgoing::Hold;
use crate::limit::Ledger;
use crate::limit::fields::pacing::{Direction, Pacer};
use crate::message::{Request, Response};

const BUFFER: usize = 8 << 10;

pub(super) fn open(
    request: &mut Request,
    ledger: &Ledger,
    response: &mut Response,
    hold: Hold,
    blocks: BlockWatch,
) {
    let sides =
        (request.extensions_mut().remove::<OnUpgrade>(), response.extensions_mut().remove::<Upgraded>());
    let (Some(client), Some((upstream, early))) = (sides.0, sides.1.and_then(|upgraded| upgraded.take()))
    else {
        return;
    };
    let [uploads, downloads] = [Direction::Upload, Direction::Download].map(|way| ledger.pacers(way));
    tokio::task::spawn_local(async move {
        let Ok(client) = client.await else { return };
        let ((from_client, to_client), (from_upstream, to_upstream)) =
            (split(TokioIo::new(client)), split(upstream));
        // WebSocket has no use for half a connection, so either side's end is the end.
        let both = async {
            tokio::select! {
                _ = relay(from_client, to_upstream, &uploads) => {}
                _ = relay(early.chain(from_upstream), to_client, &downloads) => {}
                () = blocks.until_blocked() => {}
            }
        };
        let hold = hold;
        hold.busy.0.until(Order::Abort, &mut pin!(both)).await;
    });
}

async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    pacers: &[Pacer],
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let length = from.read(&mut buffer).await?;
        let mut data = &buffer[..length];
        if data.is_empty() {
            return to.shutdown().await;
        }
        while !data.is_empty() {
            let (piece, rest) =
                data.split_at(Pacer::admit(pacers, data.len()).await.ok_or(io::ErrorKind::TimedOut)?);
            to.write_all(piece).await?;
            to.flush().await?;
            data = rest;
        }
    }
}
