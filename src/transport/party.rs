//! Whom a limit for one address counts.

use std::net::{IpAddr, Ipv6Addr};

/// What the limits for one address count by. An IPv6 subscriber has a whole /64 to choose from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Party(IpAddr);

impl Party {
    pub fn of(ip: IpAddr) -> Self {
        match ip.to_canonical() {
            IpAddr::V6(ip) if !ip.is_loopback() => {
                Self(Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into())
            }
            ip => Self(ip),
        }
    }

    pub fn is_loopback(self) -> bool {
        self.0.is_loopback()
    }
}
