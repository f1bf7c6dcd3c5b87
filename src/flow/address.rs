//! Session URLs: `greenroom://host:port/world?option`, and their short forms.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use bytes::Bytes;
use url::{Host, Url};

use crate::error::{Error, Result};
use crate::mail::Redirect;
use crate::roles::NetMode;

pub(crate) const DEFAULT_BIND: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7777);

/// A server to connect to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
    /// Empty for the server's first.
    pub world: String,
    pub fingerprint: Option<[u8; 32]>,
    pub insecure: bool,
    /// From a redirect, which also says whether a world is wanted there.
    pub ticket: Bytes,
    pub hubs_only: Option<bool>,
}

impl Address {
    pub fn of(redirect: Redirect) -> Result<Self> {
        match Target::parse(
            &format!(
                "greenroom://{}?fingerprint={}",
                redirect.address, redirect.fingerprint
            ),
            false,
        )? {
            Target::Server(address) => Ok(Self {
                hubs_only: Some(redirect.world.is_empty()),
                world: redirect.world,
                ticket: redirect.ticket,
                ..address
            }),
            Target::Level { .. } => Err(Error::Invalid("a redirect names no server".into())),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Server(Address),
    Level {
        level: String,
        mode: NetMode,
        bind: SocketAddr,
    },
}

impl Target {
    /// `word_is_level` says whether a bare word is a level or a host.
    pub fn parse(text: &str, word_is_level: bool) -> Result<Self> {
        Self::read(text.trim(), word_is_level).map_err(|problem| {
            Error::Invalid(format!(
                "the URL {text:.200?} {problem}; a whole one is greenroom://host:port/world"
            ))
        })
    }

    fn read(text: &str, word_is_level: bool) -> Result<Self, String> {
        let (rest, has_scheme) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("greenroom") => (rest, true),
            Some((scheme, _)) => return Err(format!("has the scheme {scheme:.20?}")),
            None => (text, false),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut mode, mut port, mut fingerprint, mut insecure) = (None, None, None, false);
        for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
            match (&*key, &*value) {
                ("listen", "") => mode = Some(NetMode::ListenServer),
                ("dedicated", "") => mode = Some(NetMode::DedicatedServer),
                ("insecure", "") => insecure = true,
                ("port", value) => {
                    port = Some(
                        value
                            .parse()
                            .map_err(|_| "has a port that is not from 0 to 65535")?,
                    )
                }
                ("fingerprint", value) => {
                    fingerprint =
                        Some(hex(value).ok_or("has a fingerprint that is not 64 hex digits")?)
                }
                _ => {
                    return Err(format!(
                        "has the option {key:.40?}, which is none of listen, dedicated, port=N, fingerprint=HEX and insecure"
                    ));
                }
            }
        }
        if mode.is_some() && !word_is_level {
            return Err("asks to host, which is for `open_level`".into());
        }

        let is_word = !has_scheme && !place.contains([':', '/', '.']);
        let (authority, name) = if is_word && word_is_level {
            ("", place)
        } else {
            place.split_once('/').unwrap_or((place, ""))
        };
        let name = percent_encoding::percent_decode_str(name.trim_end_matches('/'))
            .decode_utf8()
            .map_err(|_| "is not UTF-8")?
            .into_owned();
        let (host, own_port) = host_and_port(authority)?;
        let port = port.or(own_port).unwrap_or(DEFAULT_BIND.port());
        let Some(mode) = mode.or((is_word && word_is_level).then_some(NetMode::Standalone)) else {
            return if port == 0 {
                Err("has port 0".into())
            } else {
                Ok(Self::Server(Address {
                    host,
                    port,
                    world: name,
                    fingerprint,
                    insecure,
                    ticket: Bytes::new(),
                    hubs_only: None,
                }))
            };
        };
        if name.is_empty() {
            return Err("names no level".into());
        }
        Ok(Self::Level {
            level: name,
            mode,
            bind: SocketAddr::new(local_ip(&host)?, port),
        })
    }
}

fn host_and_port(authority: &str) -> Result<(String, Option<u16>), String> {
    if let Ok(ip) = authority.parse::<IpAddr>() {
        return Ok((ip.to_string(), None));
    }
    let default = if authority.is_empty() || authority.starts_with(':') {
        DEFAULT_BIND.ip().to_string()
    } else {
        String::new()
    };
    let url = Url::parse(&format!("greenroom://{default}{authority}"))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
        return Err("has a user name or a fragment".into());
    }
    let host = match Host::parse(url.host_str().unwrap_or_default())
        .map_err(|error| format!("has a bad host: {error}"))?
    {
        Host::Ipv6(ip) => ip.to_string(),
        host => host.to_string(),
    };
    Ok((host, url.port()))
}

fn local_ip(host: &str) -> Result<IpAddr, String> {
    if host == "localhost" {
        Ok(DEFAULT_BIND.ip())
    } else {
        host.parse()
            .map_err(|_| "needs an IP address to listen on, such as 0.0.0.0".into())
    }
}

/// An address to listen on: `0.0.0.0:7777`, `[::]:7777`, an IP address alone, or a port alone on loopback.
#[cfg(feature = "runtime")]
pub(crate) fn bind_address(text: &str) -> Result<SocketAddr> {
    let read = |text: &str| -> Result<SocketAddr, String> {
        let (host, port) = host_and_port(&if text.bytes().all(|byte| byte.is_ascii_digit()) {
            format!(":{text}")
        } else {
            text.into()
        })?;
        Ok(SocketAddr::new(
            local_ip(&host)?,
            port.unwrap_or(DEFAULT_BIND.port()),
        ))
    };
    read(text.trim())
        .map_err(|problem| Error::Invalid(format!("the address {text:.200?} {problem}")))
}

/// Also with the colons that certificate tools print.
fn hex(text: &str) -> Option<[u8; 32]> {
    let digits: Vec<_> = text
        .chars()
        .filter(|&char| char != ':')
        .map(|char| char.to_digit(16))
        .collect::<Option<_>>()?;
    let digits: [u32; 64] = digits.try_into().ok()?;
    Some(std::array::from_fn(|at| {
        (digits[2 * at] << 4 | digits[2 * at + 1]) as u8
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
