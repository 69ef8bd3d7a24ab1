//! Which addresses are on the public internet.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// From IANA's registry of special-purpose addresses.
const SPECIAL_V4: [([u8; 4], u32, &str); 16] = [
    ([0, 0, 0, 0], 8, "unspecified"),
    ([10, 0, 0, 0], 8, "private"),
    ([100, 64, 0, 0], 10, "carrier-grade NAT"),
    ([127, 0, 0, 0], 8, "loopback"),
    // Azure serves a machine's own configuration here, although the address looks public.
    ([168, 63, 129, 16], 32, "private"),
    ([169, 254, 0, 0], 16, "link-local"),
    ([172, 16, 0, 0], 12, "private"),
    ([192, 0, 0, 0], 24, "reserved"),
    ([192, 0, 2, 0], 24, "reserved"),
    ([192, 88, 99, 0], 24, "reserved"),
    ([192, 168, 0, 0], 16, "private"),
    ([198, 18, 0, 0], 15, "reserved"),
    ([198, 51, 100, 0], 24, "reserved"),
    ([203, 0, 113, 0], 24, "reserved"),
    ([224, 0, 0, 0], 4, "multicast"),
    ([240, 0, 0, 0], 4, "reserved"),
];

/// An address that is not public, by its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NotPublic(&'static str);

impl fmt::Display for NotPublic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for NotPublic {}

pub(super) fn check(address: IpAddr) -> Result<(), NotPublic> {
    match address {
        IpAddr::V4(address) => check_v4(address),
        IpAddr::V6(address) => check_v6(address),
    }
}

fn check_v4(address: Ipv4Addr) -> Result<(), NotPublic> {
    let holds = |(network, bits, _): &&([u8; 4], u32, _)| {
        (address.to_bits() ^ u32::from_be_bytes(*network)).leading_zeros() >= *bits
    };
    SPECIAL_V4.iter().find(holds).map_or(Ok(()), |(.., kind)| Err(NotPublic(kind)))
}

fn check_v6(address: Ipv6Addr) -> Result<(), NotPublic> {
    Err(NotPublic(match address.segments() {
        // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            return check_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
        }
        // Teredo and other protocols' own addresses, and those for documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => "reserved",
        [0x2000..0x4000, ..] => return Ok(()),
        [0, 0, 0, 0, 0, 0, 0, 0] => "unspecified",
        [0, 0, 0, 0, 0, 0, 0, 1] => "loopback",
        [0xfc00..0xfe00, ..] => "private",
        [0xfe80..0xfec0, ..] => "link-local",
        [0xff00..=0xffff, ..] => "multicast",
        _ => "reserved",
    }))
}

/// Gives a client only public addresses to connect to, so a name cannot change its meaning after it was checked.
pub(super) struct PublicResolver;

impl Resolve for PublicResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.iter().try_for_each(|socket| check(socket.ip()))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_range_is_refused_from_end_to_end() {
        for (kind, addresses) in [
            ("unspecified", "0.0.0.0 0.255.255.255 ::"),
            ("loopback", "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1"),
            ("private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255"),
            ("private", "fc00:: fdff::1 64:ff9b::10.0.0.1 2002:c0a8:1::"),
            ("link-local", "169.254.0.0 169.254.255.255 fe80::1 febf::1"),
            ("carrier-grade NAT", "100.64.0.0 100.127.255.255"),
            ("multicast", "224.0.0.0 239.255.255.255 ff02::1"),
            ("reserved", "255.255.255.255 198.19.255.255 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1:: 2001:: fec0::1"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(check(address.parse().unwrap()), Err(NotPublic(kind)), "{address}");
            }
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let v4 = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 172.15.255.255 172.32.0.0";
        for address in v4.split(' ').chain(["223.255.255.255", "2001:200::", "2600::1", "64:ff9b::11.0.0.1"]) {
            assert_eq!(check(address.parse().unwrap()), Ok(()), "{address}");
        }
    }

    #[test]
    fn an_ipv4_address_is_judged_alike_in_every_form() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (bits, noise) = (rng.u32(..), rng.u128(..) >> 48);
            let (v4, wide) = (Ipv4Addr::from_bits(bits), u128::from(bits));
            if v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_multicast() {
                assert!(check_v4(v4).is_err(), "{v4}");
            }
            for v6 in [0xffff << 32 | wide, 0x64_ff9b << 96 | wide, 0x2002 << 112 | wide << 80 | noise] {
                assert_eq!(check_v6(Ipv6Addr::from_bits(v6)), check_v4(v4), "{v4}");
            }
        }
    }
}
