//! Loopback ports for programs that must be told a number.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};
use uuid::Uuid;

/// Below the ranges that Linux and macOS use for outgoing connections, one of which could otherwise
/// take a port between its choice and the program's start.
const CANDIDATES: Range<u16> = 20_000..32_000;

/// A free TCP port, which no other test bed on this machine will choose while this value lives.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as a lock between processes.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let start = Uuid::new_v4().as_fields().0 as usize % CANDIDATES.len();
        let mut numbers = CANDIDATES.cycle().skip(start).take(CANDIDATES.len());
        numbers.find_map(Self::try_reserve).context("no loopback port is free")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        Some(Self { address, _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_reserved_twice() {
        let port = Port::reserve().unwrap();
        assert!(Port::try_reserve(port.number()).is_none());
    }
}
