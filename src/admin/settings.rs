//! `tollgate.admin`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tollgate_config::{Node, Value};

use super::guard::{Token, Tokens};
use crate::setting::{Convert, Defaulted, Form, ListenAddress, Number, Setting};

const PORT: Setting<Number<u16>> = Setting::new(
    "port",
    Number(0, u16::MAX),
    "Turns on the admin port. 0 takes a free one, which the log names",
)
.unless_set("Off");
const ADDRESS: Defaulted<ListenAddress> =
    Setting::new("address", ListenAddress, "Any address beyond loopback needs `admin.token`")
        .or(IpAddr::V4(Ipv4Addr::LOCALHOST));
const TOKEN: Setting<Form> = Setting::new(
    "token",
    Form::Text,
    "Sent as `Authorization: Bearer`. The probes and the dashboard's own files never need it",
);
const READ_TOKEN: Setting<Form> =
    Setting::new("read-token", Form::Text, "A token that may only look. It needs `admin.token`");
const DECIDE_TOKEN: Setting<Form> = Setting::new(
    "decide-token",
    Form::Text,
    "A token that may only [decide and settle](other-proxies.md#your-own-programs). On this port, it needs `admin.token`",
);

pub(crate) struct AdminSettings {
    pub(crate) address: SocketAddr,
    pub(super) tokens: Tokens,
}

impl AdminSettings {
    pub(crate) const SECTION: Setting<Form> = Setting::new(
        "admin",
        Form::Group(&[&PORT, &ADDRESS, &TOKEN, &READ_TOKEN, &DECIDE_TOKEN]),
        "Dashboard, metrics and API",
    );

    pub(crate) fn has_port(own: &Node<'_>) -> bool {
        PORT.value(&Self::SECTION.node(own)).is_some()
    }

    /// `None` if the port is off. `has_rls` if the rate limit service has a use for the decide token.
    pub(crate) fn read(node: &Node<'_>, proxy_port: u16, has_rls: bool) -> Option<Self> {
        let [port, address, token, read, decide] = [
            PORT.value(node),
            ADDRESS.value(node),
            TOKEN.value(node),
            READ_TOKEN.value(node),
            DECIDE_TOKEN.value(node),
        ];
        let only_here = decide.clone().filter(|_| !has_rls);
        let Some(written_port) = port else {
            for idle in [address, token, read, only_here].iter().flatten() {
                let message = format!("{} has no effect, since the admin port is off", idle.name());
                idle.warn(message, "set tollgate.admin.port");
            }
            return None;
        };
        let port = PORT.kind.convert(&written_port)?;
        if port != 0 && port == proxy_port {
            written_port.error("the admin port is the same as server.port", "give it a port of its own");
        }
        let mut ip = ADDRESS.default;
        if let Some(address) = address {
            ip = ADDRESS.kind.convert(&address)?;
            if !ip.to_canonical().is_loopback() && token.is_none() {
                let help = "set tollgate.admin.token, or leave the address at 127.0.0.1";
                address.error("an admin port beyond loopback needs a token", help);
            }
        }
        for lesser in read.iter().chain(&only_here).filter(|_| token.is_none()) {
            let message = format!("{} limits nobody, since the admin port needs no token", lesser.name());
            lesser.error(message, "set tollgate.admin.token too");
        }
        if let Some(decide) = decide.as_ref().filter(|_| has_rls && token.is_none()) {
            decide.warn(
                "this token guards the rate limit service, but the admin port needs none",
                "set tollgate.admin.token too",
            );
        }
        let written = [token, read, decide];
        let [admin, read, decide] = written.each_ref().map(|token| read_token(token.as_ref()?));
        let is_shared =
            read.is_some() && (read == admin || read == decide) || decide.is_some() && decide == admin;
        if let Some(token) = written.iter().flatten().next_back().filter(|_| is_shared) {
            token.error("two of the admin port's tokens are the same", "give each its own");
        }
        let is_whole =
            written.iter().zip([admin, read, decide]).all(|(text, token)| text.is_some() == token.is_some());
        is_whole.then(|| Self { address: SocketAddr::new(ip, port), tokens: Tokens { admin, read, decide } })
    }
}

impl Tokens {
    /// Those that the rate limit service takes.
    pub(crate) fn read_for_rls(node: &Node<'_>) -> Self {
        let [admin, decide] = [TOKEN, DECIDE_TOKEN].map(|setting| read_token(&setting.value(node)?));
        Self { admin, read: None, decide }
    }
}

fn read_token(token: &Value<'_>) -> Option<Token> {
    if !token.text().trim().bytes().all(|byte| byte.is_ascii_graphic()) {
        token.error("the admin token cannot be sent in a header", "use ASCII without spaces");
        return None;
    }
    Some(Token::of(token.resolved()?.trim()))
}
