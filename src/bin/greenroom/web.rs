//! The options of `greenroom serve` for browsers.

use greenroom::{Identity, Web};

#[derive(clap::Args)]
pub struct WebOptions {
    /// Take browsers too: WebTransport on the UDP port, and WebSocket on TCP
    #[arg(long)]
    web: bool,
    /// Allow only pages of this origin, such as https://game.example; may be repeated
    #[arg(long, value_name = "ORIGIN", requires = "web")]
    allow_origin: Vec<String>,
    /// The TCP address for WebSocket, which is unencrypted without `--cert` [default: that of
    /// `--bind`, but on loopback without `--cert`]
    #[arg(long, value_name = "ADDR", requires = "web")]
    websocket: Option<String>,
    /// The wss:// URL under which a proxy serves the WebSocket
    #[arg(long, value_name = "URL", requires = "web")]
    websocket_proxy: Option<String>,
}

impl WebOptions {
    /// `certificate` is the operator's own, if there is one.
    pub fn web(&self, certificate: Option<Identity>) -> Option<Web> {
        if !self.web {
            return None;
        }
        let mut web = Web::new();
        if let Some(certificate) = certificate {
            web = web.certificate(certificate);
        }
        for origin in &self.allow_origin {
            web = web.allow_origin(origin);
        }
        if let Some(address) = &self.websocket {
            web = web.websocket(address);
        }
        if let Some(url) = &self.websocket_proxy {
            web = web.websocket_proxy(url);
        }
        Some(web)
    }
}
