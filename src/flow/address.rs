//! Session URLs: `greenroom://host:port/world?option`, and their short forms.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::mail::{Redirect, WebAccess};
use crate::roles::NetMode;

pub(crate) const DEFAULT_BIND: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7777);

/// A server to connect to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// The host is a name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
    /// The name of the world to join. It is empty for the server's first.
    pub world: String,
    /// The fingerprint that the server's certificate must have, if the URL gives one.
    pub fingerprint: Option<[u8; 32]>,
    /// Whether the URL has the option `insecure`.
    pub insecure: bool,
    /// What a browser needs beyond the host and the port.
    pub web: WebAccess,
    /// The ticket that came with a redirect. It is empty otherwise.
    pub ticket: Bytes,
    /// After a redirect, this says whether the client goes there without a world.
    pub hubs_only: Option<bool>,
}

impl Address {
    pub fn of(redirect: Redirect) -> Result<Self> {
        let url = format!(
            "greenroom://{}?fingerprint={}",
            redirect.address, redirect.fingerprint
        );
        match Target::parse(&url, BareWord::Host)? {
            Target::Server(address) => Ok(Self {
                hubs_only: Some(redirect.world.is_empty()),
                world: redirect.world,
                ticket: redirect.ticket,
                web: redirect.web.unwrap_or_default(),
                ..address
            }),
            Target::Level { .. } => Err(Error::Invalid("a redirect names no server".into())),
        }
    }
}

/// What a session URL names: a server to join, or a level to open here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Server(Address),
    Level {
        level: String,
        mode: NetMode,
        bind: SocketAddr,
    },
}

/// What a URL of one word names, which depends on the call that it was given to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BareWord {
    Host,
    Level,
}

impl Target {
    pub fn parse(text: &str, bare_word: BareWord) -> Result<Self> {
        Self::read(text.trim(), bare_word).map_err(|problem| {
            Error::Invalid(format!(
                "the URL {text:.200?} {problem}; a whole one is greenroom://host:port/world"
            ))
        })
    }

    /// An `Err` is the rest of a sentence that begins with the URL.
    fn read(text: &str, bare_word: BareWord) -> Result<Self, String> {
        let (rest, has_scheme) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("greenroom") => (rest, true),
            Some((scheme, _)) => return Err(format!("has the scheme {scheme:.20?}")),
            None => (text, false),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let options = Options::read(query)?;
        if options.mode.is_some() && bare_word == BareWord::Host {
            return Err("asks to host, which is for `open_level`".into());
        }

        let is_word = !has_scheme && !place.contains([':', '/', '.']);
        let is_bare_level = is_word && bare_word == BareWord::Level;
        let (authority, path) = if is_bare_level {
            ("", place)
        } else {
            place.split_once('/').unwrap_or((place, ""))
        };
        let name = percent_encoding::percent_decode_str(path.trim_end_matches('/'))
            .decode_utf8()
            .map_err(|_| "is not UTF-8")?
            .into_owned();
        let (host, own_port) = host_and_port(authority)?;
        let port = options.port.or(own_port).unwrap_or(DEFAULT_BIND.port());

        if options.mode.is_some() || is_bare_level {
            if name.is_empty() {
                return Err("names no level".into());
            }
            return Ok(Self::Level {
                level: name,
                mode: options.mode.unwrap_or(NetMode::Standalone),
                bind: SocketAddr::new(local_ip(&host)?, port),
            });
        }
        if port == 0 {
            return Err("has port 0".into());
        }
        Ok(Self::Server(Address {
            host,
            port,
            world: name,
            fingerprint: options.fingerprint,
            insecure: options.insecure,
            web: options.web,
            ticket: Bytes::new(),
            hubs_only: None,
        }))
    }
}

/// What follows the `?` of a URL.
#[derive(Default)]
struct Options {
    /// How to host, if the URL asks to.
    mode: Option<NetMode>,
    /// This takes the place of a port that follows the host.
    port: Option<u16>,
    fingerprint: Option<[u8; 32]>,
    insecure: bool,
    web: WebAccess,
}

impl Options {
    fn read(query: &str) -> Result<Self, String> {
        let mut options = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*key, &*value) {
                ("listen", "") => options.mode = Some(NetMode::ListenServer),
                ("dedicated", "") => options.mode = Some(NetMode::DedicatedServer),
                ("insecure", "") => options.insecure = true,
                ("port", value) => {
                    let port = value
                        .parse()
                        .map_err(|_| "has a port that is not from 0 to 65535")?;
                    options.port = Some(port);
                }
                ("fingerprint", value) => {
                    let fingerprint = parse_fingerprint(value)
                        .ok_or("has a fingerprint that is not 64 hex digits")?;
                    options.fingerprint = Some(fingerprint);
                }
                ("pin", value) => {
                    let pin =
                        parse_fingerprint(value).ok_or("has a pin that is not 64 hex digits")?;
                    options.web.pins.push(pin.to_vec().into());
                }
                ("websocket", value) => {
                    if !is_websocket_url(value) && value.parse::<u16>().is_err() {
                        return Err("has a websocket that is neither a port nor a URL that \
                                    begins with wss:// or ws://"
                            .into());
                    }
                    options.web.websocket = value.into();
                }
                _ => {
                    return Err(format!(
                        "has the option {key:.40?}, which is none of listen, dedicated, port=N, \
                         fingerprint=HEX, pin=HEX, websocket=URL and insecure"
                    ));
                }
            }
        }
        Ok(options)
    }
}

/// Splits `host:port`, of which either part may be missing. A missing host is loopback.
fn host_and_port(authority: &str) -> Result<(String, Option<u16>), String> {
    // An IPv6 address without brackets has colons of its own, and no port.
    if let Ok(ip) = authority.parse::<IpAddr>() {
        return Ok((ip.to_string(), None));
    }
    if authority.contains(['@', '#']) {
        return Err("has a user name or a fragment".into());
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some(parts) if !authority.ends_with(']') => parts,
        _ => (authority, ""),
    };
    let port = match port.parse() {
        Ok(port) => Some(port),
        Err(_) if port.is_empty() => None,
        Err(_) => return Err("cannot be read: invalid port number".into()),
    };
    let host = if host.is_empty() {
        DEFAULT_BIND.ip().to_string()
    } else if let Some(inner) = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        let ip: Ipv6Addr = inner.parse().map_err(bad_host)?;
        ip.to_string()
    } else {
        host_name(host)?
    };
    Ok((host, port))
}

/// A name in the form that a resolver takes, or an IPv4 address.
#[cfg(feature = "runtime")]
fn host_name(host: &str) -> Result<String, String> {
    Ok(url::Host::parse(host).map_err(bad_host)?.to_string())
}

/// The core leaves a name beyond ASCII to its platform. The tables for that would add a third to a
/// browser's module.
#[cfg(not(feature = "runtime"))]
fn host_name(host: &str) -> Result<String, String> {
    let is_allowed = |char: char| char.is_alphanumeric() || "-._".contains(char);
    if host.chars().all(is_allowed) {
        Ok(host.to_ascii_lowercase())
    } else {
        Err(bad_host("invalid domain character"))
    }
}

fn bad_host(cause: impl fmt::Display) -> String {
    format!("has a bad host: {cause}")
}

pub(crate) fn is_websocket_url(text: &str) -> bool {
    text.starts_with("wss://") || text.starts_with("ws://")
}

fn local_ip(host: &str) -> Result<IpAddr, String> {
    if host == "localhost" {
        Ok(DEFAULT_BIND.ip())
    } else {
        host.parse()
            .map_err(|_| "needs an IP address to listen on, such as 0.0.0.0".into())
    }
}

/// An address to listen on: `0.0.0.0:7777`, `[::]:7777`, an IP address alone, or a port alone on
/// loopback.
#[cfg(feature = "runtime")]
pub(crate) fn bind_address(text: &str) -> Result<SocketAddr> {
    let read = |text: &str| -> Result<SocketAddr, String> {
        let is_port = text.bytes().all(|byte| byte.is_ascii_digit());
        let authority = if is_port {
            format!(":{text}")
        } else {
            text.into()
        };
        let (host, port) = host_and_port(&authority)?;
        Ok(SocketAddr::new(
            local_ip(&host)?,
            port.unwrap_or(DEFAULT_BIND.port()),
        ))
    };
    read(text.trim())
        .map_err(|problem| Error::Invalid(format!("the address {text:.200?} {problem}")))
}

/// Reads 64 hex digits, with or without the colons that certificate tools print.
fn parse_fingerprint(text: &str) -> Option<[u8; 32]> {
    let digits: Vec<_> = text
        .chars()
        .filter(|&char| char != ':')
        .map(|char| char.to_digit(16))
        .collect::<Option<_>>()?;
    let digits: [u32; 64] = digits.try_into().ok()?;
    Some(std::array::from_fn(|at| {
        ((digits[2 * at] << 4) | digits[2 * at + 1]) as u8
    }))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}
